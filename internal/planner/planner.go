// Package planner makes plans and verifies them. Every command that prints a plan's
// lines goes through it, so that none can offer lines that the model of Slurm finds wrong.
// sync and migrate use only parts of a plan, so they have check judge the edited files instead.
package planner

import (
	"errors"
	"slices"
	"strings"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text/errlist"
)

// Planner plans nodes one at a time, and keeps no inventory. The zero value is ready to use.
type Planner struct {
	verifier verifier
	fleet    generator.Fleet
	// last is the plan of the node that was added last, by itself.
	last *generator.Plan
}

// node returns the verified plan of one node by itself.
func (p *Planner) node(inv *inventory.Inventory, policy generator.Policy) (*generator.Plan, error) {
	plan, err := generator.Generate(inv, policy)
	if err != nil {
		return nil, err
	}
	return plan, p.verifier.verify(plan, inv, policy)
}

// Add plans and verifies one more node of the result. Source names its inventory.
func (p *Planner) Add(source string, inv *inventory.Inventory, policy generator.Policy) error {
	if _, err := p.fleet.Add(source, inv, policy); err != nil {
		return err
	}
	var err error
	p.last, err = p.node(inv, policy)
	return err
}

// Result returns the plan for the added nodes. Unless they are a fleet there is only one.
func (p *Planner) Result(isFleet bool) (*generator.Plan, error) {
	if isFleet {
		return p.fleet.Plan()
	}
	return p.last, nil
}

// Survey is what a policy does with a node that may be broken.
type Survey struct {
	Devices []generator.Device
	Notices []generator.Notice
	// Broken are the reasons not to trust the hardware.
	Broken []error
}

// Survey adds a node as Add does, except that broken hardware is a result and not an error.
func (p *Planner) Survey(source string, inv *inventory.Inventory, policy generator.Policy) (Survey, error) {
	devices, notices, err := generator.Survey(inv, policy)
	survey := Survey{Devices: devices, Notices: notices}
	for _, problem := range errlist.Split(err) {
		if !IsHardwareError(problem) {
			return Survey{}, problem
		}
		survey.Broken = append(survey.Broken, problem)
	}

	// The policy must also be right for what still works.
	policy.SkipUnavailable = true
	policy.AllowEmpty = true
	policy.Expect = 0
	for _, problem := range errlist.Split(p.Add(source, inv, policy)) {
		if !IsHardwareError(problem) {
			return Survey{}, problem
		}
	}
	return survey, nil
}

// IsAboutSelector reports whether a plan's notice says that a selector picks nothing on its node.
func IsAboutSelector(message string) bool { return strings.Contains(message, " matches no device") }

// WithoutUsedSelectors drops what single nodes say of a selector that another node of the fleet has a use for.
func WithoutUsedSelectors(notices []notice.Notice, fleet *generator.Plan) []notice.Notice {
	return slices.DeleteFunc(notices, func(n notice.Notice) bool {
		isSame := func(ofFleet generator.Notice) bool { return strings.HasSuffix(ofFleet.Text, ": "+n.Message) }
		return IsAboutSelector(n.Message) && !slices.ContainsFunc(fleet.Notices, isSame)
	})
}

// IsHardwareError reports whether an error is about a node that cannot be trusted.
func IsHardwareError(err error) bool {
	_, is := errors.AsType[*generator.HardwareError](err)
	return is
}

// FaultErrors returns a HardwareError for each of the node's faults that matters.
func FaultErrors(inv *inventory.Inventory, matters func(inventory.Fault) bool) error {
	var all []error
	for _, fault := range inv.Faults {
		if matters(fault) {
			all = append(all, &generator.HardwareError{Cause: fault.Cause(), Remedy: fault.Remedy()})
		}
	}
	return errors.Join(all...)
}

// NodeFaults is FaultErrors for a node of a site. Having no GPU matters only where the site expects one.
func NodeFaults(site *slurm.Site, target slurm.Target, matters func(inventory.Fault) bool) error {
	return FaultErrors(target.Inv, func(fault inventory.Fault) bool {
		if fault.Kind == inventory.FaultNoGPU {
			return site.ExpectsNVIDIA(target.Name)
		}
		return matters(fault)
	})
}

// CountsOf returns the CPUs of a planned node line.
func CountsOf(node generator.Node) slurm.Counts {
	return slurm.Counts{
		CPUs:           node.CPUs,
		Sockets:        node.Sockets,
		CoresPerSocket: node.CoresPerSocket,
		ThreadsPerCore: node.ThreadsPerCore,
	}
}

// NoticeOf converts a notice of the public generator package.
func NoticeOf(planned generator.Notice) notice.Notice {
	if planned.Level == generator.Warning {
		return notice.Notice{Severity: notice.Warning, Message: planned.Text}
	}
	return notice.Notice{Severity: notice.Note, Message: planned.Text}
}

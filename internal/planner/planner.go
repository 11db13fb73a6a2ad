// Package planner makes plans and verifies them. Every command that prints a plan's
// lines goes through it, so that none can offer lines that the model of Slurm finds wrong.
// sync and migrate use only parts of a plan, so they have check judge the edited files instead.
package planner

import (
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/gpu/devfile"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text/errlist"
)

// Planner plans nodes one at a time, and keeps no inventory. The zero value is ready to use.
type Planner struct {
	verifier verifier
	fleet    generator.Fleet
	// last is the plan of the node that was added last, by itself.
	last *generator.Plan
	// usage is of the nodes that Survey has seen.
	usage selector.Usage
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
func (p *Planner) Survey(source string, inv *inventory.Inventory, asked policy.Asked) (Survey, error) {
	if p.usage == nil {
		p.usage = selector.Usage{}
	}
	// type: goes by the types from before the type rules.
	typeOf := func(d inventory.Device) string {
		styled, _, _ := generator.Survey(inv, generator.Policy{TypeStyle: asked.TypeStyle})
		i := slices.IndexFunc(styled, func(s generator.Device) bool { return s.UUID == d.UUID() })
		if i < 0 {
			return ""
		}
		return styled[i].Type
	}
	own := asked.For(devfile.AllDevices(inv), typeOf, p.usage).Policy()
	devices, notices, err := generator.Survey(inv, own)
	survey := Survey{Devices: devices, Notices: notices}
	for _, problem := range errlist.Split(err) {
		if !check.IsHardwareError(problem) {
			return Survey{}, problem
		}
		survey.Broken = append(survey.Broken, problem)
	}

	// The policy must also be right for what still works.
	own.SkipUnavailable = true
	own.AllowEmpty = true
	own.Expect = 0
	for _, problem := range errlist.Split(p.Add(source, inv, own)) {
		if !check.IsHardwareError(problem) {
			return Survey{}, problem
		}
	}
	return survey, nil
}

// UnusedSelectors warns of those that pick nothing on any node that Survey has seen.
func (p *Planner) UnusedSelectors() (warnings []notice.Notice) {
	for _, message := range p.usage.Warnings() {
		warnings = append(warnings, notice.Notice{Severity: notice.Warning, Message: message})
	}
	return warnings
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

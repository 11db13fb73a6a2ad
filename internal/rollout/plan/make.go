package plan

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/change/sitesync"
	"gresgen/internal/check"
	"gresgen/internal/parallel"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// For returns the plan of a change. Known are all nodes that have an inventory.
func For(request Request, result *sitesync.Result, known []slurm.Target) (*Plan, error) {
	found := result.Impact
	p, err := start(request, found.Before, result.Files)
	if err != nil {
		return nil, err
	}
	p.Summary = Summary(found)
	p.Renames = RenamesIn(found)
	p.Samples = samplesOf(found.Before, known)

	subjects := slices.DeleteFunc(slices.Clone(known), func(target slurm.Target) bool {
		_, isSubject := found.Restarts[target.Name]
		return !isSubject
	})
	groupOf := func(target slurm.Target) Group {
		group := Group{Restart: found.Restarts[target.Name], IsNew: found.Before.Conf.Def(target.Name) == nil}
		if !target.SharesInventory || group.IsNew {
			group.Hardware = Describe(target.Inv)
			group.Changes = ChangesOf(found, target)
		}
		return group
	}
	var alike hostlist.Groups[string]
	for target, group := range parallel.Map(subjects, groupOf) {
		key := fmt.Sprint(group)
		if alike.Of(key) == nil {
			p.Groups = append(p.Groups, group)
		}
		alike.Add(key, target.Name)
	}
	for i, group := range p.Groups {
		p.Groups[i].Nodes = alike.Of(fmt.Sprint(group)).String()
	}
	return p.seal()
}

// ForCommand returns the plan of a request that runs a command on some nodes.
func ForCommand(request Request, site *slurm.Site, nodes hostlist.Group) (*Plan, error) {
	if err := cmp.Or(check.Unreadable(site), check.BadReminders(site)); err != nil {
		return nil, err
	}
	unknown := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return site.Conf.Def(node) != nil })
	if len(unknown) > 0 {
		return nil, fmt.Errorf("--nodes: %s has no line for %s", site.Conf.Path, unknown)
	}
	p, err := start(request, site, nil)
	if err != nil {
		return nil, err
	}
	p.Summary = fmt.Sprintf("a command runs on %s (%s), on each once it is empty; the first node shows the patch",
		text.Count(len(nodes), "node"), shortList(nodes))
	if options := optionsOf(request.Policy); options != nil {
		p.Summary += "; the lines also get " + strings.Join(options, " ")
	}
	p.MadeAt = time.Now()
	p.Groups = []Group{{Nodes: nodes.String(), Restart: impact.Restart{Slurmd: true, Controller: true}}}
	return p.seal()
}

// optionsOf returns a policy as it was given, for a script that has no patch to show it.
func optionsOf(source policy.Source) (options []string) {
	for _, flag := range source.Flags {
		if flag.Name != "slurm-version" {
			options = append(options, "--"+flag.Name+"="+text.Quote(flag.Value))
		}
	}
	if source.ConfigPath != "" {
		options = append(options, "--config="+text.Quote(source.ConfigPath))
	}
	return options
}

func start(request Request, site *slurm.Site, changed slurm.Files) (*Plan, error) {
	here, err := filepath.Abs(".")
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(here, path)
	}
	p := &Plan{
		Request:      request,
		SlurmConf:    filepath.Clean(absolute(site.Conf.Path)),
		SlurmVersion: site.Version,
		// Slurm treats these two as empty if they are missing.
		Old: map[string][]byte{absolute(site.Gres.Path): {}, absolute(site.Cgroup.Path): {}},
		New: map[string][]byte{},
	}
	if gresConf := absolute(site.Gres.Path); gresConf != filepath.Join(filepath.Dir(p.SlurmConf), "gres.conf") {
		p.GresConf = gresConf
	}
	for path, content := range site.Files {
		p.Old[absolute(path)] = []byte(content)
	}
	for path, content := range changed {
		p.New[absolute(path)] = []byte(content)
	}
	return p, err
}

// RenamesIn returns the new name of each type that a change renames.
func RenamesIn(found *impact.Impact) map[string]string {
	renames := map[string]string{}
	for _, effect := range found.Of(impact.TypeRenamed) {
		renames[effect.Old] = effect.New
	}
	return renames
}

// samplesOf takes, for each kind of hardware and Gres=, a node of the longest line. New nodes follow that one.
func samplesOf(site *slurm.Site, known []slurm.Target) map[string]*inventory.Inventory {
	byKind := map[string]slurm.Target{}
	for _, target := range known {
		def := site.Conf.Def(target.Name)
		if def == nil {
			continue
		}
		kind := Layout(target.Inv) + def.Gres.Value
		if sample, isKnown := byKind[kind]; !isKnown || len(def.Names) > len(site.Conf.Def(sample.Name).Names) {
			byKind[kind] = target
		}
	}
	samples := map[string]*inventory.Inventory{}
	for _, target := range byKind {
		samples[target.Name] = target.Inv
	}
	return samples
}

// shortList keeps a list that does not compress from filling a screen.
func shortList(nodes hostlist.Group) string {
	const longest = 60
	if list := nodes.String(); len(list) <= longest {
		return list
	}
	return strings.Join(nodes[:min(len(nodes), 2)], ", ") + " and others"
}

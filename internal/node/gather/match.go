package gather

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// Choice says which of a site's nodes a run is for.
type Choice struct {
	// As are the nodes that the one inventory stands for, if its host's name is not to be used.
	As []string
	// Only are the nodes to work on. It is nil for all.
	Only []string
	// IsFleet says that the inventories are meant to cover all of those.
	IsFleet bool
	// ChangesFiles says that to take one node for another would do harm.
	ChangesFiles bool
}

// Matched is a site's nodes with their inventories.
type Matched struct {
	// Targets are sorted by name.
	Targets []slurm.Target
	// Others are the nodes that have an inventory and were not chosen.
	Others []slurm.Target
	// Missing are the GPU nodes that were meant to have an inventory, and have none.
	Missing []string
	Notices []notice.Notice
}

// Match finds the node of each inventory.
func Match(site *slurm.Site, items []Item, choice Choice) (Matched, error) {
	var matched Matched
	var problems []error
	var notices notice.List
	isChosen := hostlist.Set(choice.Only)
	sourceOf := map[string]string{}
	for _, item := range items {
		names := choice.As
		if names == nil {
			names = []string{site.Conf.NodeOfHost(item.Inv.Host, item.Inv.Aliases...)}
		}
		for _, name := range names {
			if choice.Only != nil && !isChosen[name] && !isChosen[item.Label] {
				matched.Others = append(matched.Others, slurm.Target{Name: name, Inv: item.Inv})
				continue
			}
			if other, taken := sourceOf[name]; taken {
				problems = append(problems, fmt.Errorf("%s: the node %s is also in %s; keep one inventory for each",
					item.Source, name, other))
				continue
			}
			if item.Label != "" && choice.As == nil {
				problems = append(problems, compareLabel(site, item, name, choice, &notices))
			}
			sourceOf[name] = item.Source
			target := slurm.Target{Name: name, Inv: item.Inv, SharesInventory: len(names) > 1}
			matched.Targets = append(matched.Targets, target)
		}
	}
	slices.SortFunc(matched.Targets, func(a, b slurm.Target) int { return hostlist.Compare(a.Name, b.Name) })
	matched.Missing = missing(site, matched.Targets, choice)
	matched.Notices = notices.All(false)
	if choice.Only != nil && len(items) > 0 && len(matched.Targets) == 0 {
		problems = append(problems, NoInventoryOf(choice.Only))
	}
	return matched, errors.Join(problems...)
}

// FromFiles returns the chosen nodes, or else all of slurm.conf's, without inventories.
func FromFiles(site *slurm.Site, choice Choice) (Matched, error) {
	names := site.Conf.Nodes
	if choice.Only != nil {
		names = choice.Only
	} else if choice.As != nil {
		names = choice.As
	}
	if len(names) == 0 && !site.Dynamic() && len(site.Conf.Errors) == 0 {
		return Matched{}, fmt.Errorf("%s defines no node, so it is empty or is not a slurm.conf", site.Conf.Path)
	}
	return Matched{Targets: slurm.TargetsNamed(names)}, nil
}

// NoInventoryOf is the error for a --nodes that leaves nothing to work on.
func NoInventoryOf(nodes []string) error {
	return fmt.Errorf("--nodes: there is no inventory of %s; give the output of `gresgen probe` with --inventory",
		hostlist.Compress(nodes))
}

// compareLabel is for a host that pdsh reached under another name than its own, as with a cloned image.
func compareLabel(site *slurm.Site, item Item, node string, choice Choice, notices *notice.List) error {
	labeled := site.Conf.NodeOfHost(item.Label)
	switch {
	case labeled == site.Conf.NodeOfHost(item.Inv.Host):
	case labeled != node && site.Conf.Def(labeled) != nil:
		return fmt.Errorf("%s: %s, and slurm.conf has both; correct the host's name, "+
			"or give this inventory alone with --node-name", item.Source, item.Disagreement())
	// A label such as gpu1-ib is another interface of the same host.
	case choice.ChangesFiles && labeled != node && !strings.HasPrefix(item.Label, item.Inv.Host+"-"):
		return fmt.Errorf("%s: %s, so neither is changed; correct the host's name, "+
			"or give this inventory alone with --node-name", item.Source, item.Disagreement())
	default:
		notices.Warn("", item.Disagreement()+", and is taken for the node "+node, "")
	}
	return nil
}

// Disagreement describes an item that has a Label.
func (item Item) Disagreement() string {
	return "the host " + item.Label + " says that it is " + item.Inv.Host
}

func missing(site *slurm.Site, targets []slurm.Target, choice Choice) []string {
	gpuNodes := site.GPUNodesBesides(targets)
	if choice.Only == nil && choice.IsFleet {
		return gpuNodes
	}
	isExpected := hostlist.Set(gpuNodes)
	isTarget := hostlist.Set(slurm.NamesOf(targets))
	return slices.DeleteFunc(slices.Clone(choice.Only), func(name string) bool {
		isUnknown := site.Conf.Def(name) == nil && !isTarget[name]
		return !isExpected[name] && !isUnknown
	})
}

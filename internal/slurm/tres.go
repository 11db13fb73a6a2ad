package slurm

import (
	"slices"
	"strconv"
	"strings"

	"gresgen/internal/text/hostlist"
)

// What accounting makes of GRES. Slurm compares the names of TRES in any letter case.

// TypedNames are the GRES whose types are those of the GPUs.
var TypedNames = []string{GPU, MPS, Shard}

// TRESOf returns the TRES for one type of a GRES, in lower case.
func TRESOf(name, typ string) string { return strings.ToLower(GresEntry{Name: name, Type: typ}.TRES()) }

// NameIn returns the TRES of an item such as GRES/gpu:a100=40, in lower case.
func NameIn(item string) string {
	name, _, _ := strings.Cut(item, "=")
	return strings.ToLower(strings.TrimSpace(name))
}

// Lists reports whether a list of TRES, or of their weights, has one.
func (s Setting) Lists(tres string) bool {
	return slices.ContainsFunc(Items(s.Value), func(item string) bool { return NameIn(item) == tres })
}

// ListsTypes reports whether such a list has any type of GPU.
func (s Setting) ListsTypes() bool { return s.Has("gres/gpu:") }

// WeightOf returns a TRES's weight in one spelling, which is "0" if the list has none.
func (s Setting) WeightOf(tres string) string {
	for _, item := range slices.Backward(Items(s.Value)) {
		if NameIn(item) != tres {
			continue
		}
		_, weight, _ := strings.Cut(item, "=")
		if number, err := strconv.ParseFloat(weight, 64); err == nil {
			return strconv.FormatFloat(number, 'g', -1, 64)
		}
		return strings.ToUpper(weight)
	}
	return "0"
}

// alwaysTracked are the TRES that Slurm has without being told.
var alwaysTracked = []string{"cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"}

// Tracks reports whether AccountingStorageTRES= has a TRES, or implies it.
func (s *Site) Tracks(tres string) bool {
	if slices.Contains(alwaysTracked, tres) {
		return true
	}
	tracked := s.Conf.Get("AccountingStorageTRES")
	isOfUse := tres == "gres/gpumem" || tres == "gres/gpuutil"
	return tracked.Lists(tres) || isOfUse && tracked.Has("gres/gpu") && s.Version.Has(AccountsForGPUUse)
}

// WeightList is a list of weights, and the nodes that it applies to.
type WeightList struct {
	Setting
	// Key is TRESBillingWeights or PriorityWeightTRES. Partition is "" for the latter.
	Key, Partition string
	Nodes          hostlist.Group
}

// WeightLists returns the lists that are in force.
func (s *Site) WeightLists() (lists []WeightList) {
	for _, partition := range s.Conf.Partitions() {
		if partition.Prices.Value != "" {
			lists = append(lists, WeightList{partition.Prices, "TRESBillingWeights", partition.Name, partition.Nodes})
		}
	}
	plugin := s.Conf.Get("PriorityType")
	isWeighed := plugin.Has("multifactor") || plugin.Value == "" && s.Version.Has(DefaultsToMultifactor)
	if weights := s.Conf.Get("PriorityWeightTRES"); weights.Value != "" && isWeighed {
		lists = append(lists, WeightList{Setting: weights, Key: "PriorityWeightTRES", Nodes: s.Conf.Nodes})
	}
	return lists
}

// TypesOn returns the types of GPU that some nodes offer, each once.
func (c *Conf) TypesOn(nodes []string) (types []string) {
	var last *NodeDef
	for _, node := range nodes {
		def := c.Def(node)
		if def == nil || def == last {
			continue
		}
		last = def
		for _, entry := range def.Offers.Of(GPU) {
			if entry.Type != "" && entry.Count > 0 && !slices.Contains(types, entry.Type) {
				types = append(types, entry.Type)
			}
		}
	}
	return types
}

// SharesOn returns mps and shard, as far as some nodes offer them.
func (c *Conf) SharesOn(nodes []string) []string {
	return slices.DeleteFunc([]string{MPS, Shard}, func(name string) bool {
		return !slices.ContainsFunc(nodes, func(node string) bool { return c.Def(node) != nil && c.Def(node).Offers.Of(name).Total() > 0 })
	})
}

// Unpriced returns the types that a partition has and gives no price, although it prices others.
func (s *Site) Unpriced(list WeightList) []string {
	if list.Partition == "" || !list.ListsTypes() {
		return nil
	}
	return slices.DeleteFunc(s.Conf.TypesOn(list.Nodes), func(typ string) bool { return list.Lists(TRESOf(GPU, typ)) })
}

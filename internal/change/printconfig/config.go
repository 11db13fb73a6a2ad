// Package printconfig writes what a site has chosen as a config file, for `gresgen migrate --print-config`.
package printconfig

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/devices"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// node is a table with the site that it belongs to.
type node struct {
	*devices.Table
	site *devices.Site
}

func (n node) working() []*devices.Slot {
	return slices.DeleteFunc(slices.Clone(n.Slots), func(slot *devices.Slot) bool { return !slot.Works() })
}

// Write returns the config under which some nodes' lines are generated again, and warns of what that cannot
// give. Type names go by model, so that they hold for nodes that are added later too.
func Write(site *slurm.Site, targets []slurm.Target, notices *notice.List) ([]byte, error) {
	learned := devices.Learn(site, targets)
	nodes := make([]node, len(targets))
	for i, target := range targets {
		nodes[i] = node{Table: devices.Bind(site.Resolve(target)), site: learned}
		nodes[i].Freeze()
	}
	top := typeOptions(learned, nodes)
	var hosts hostlist.Groups[string]
	byText := map[string]configOptions{}
	for _, n := range nodes {
		own := n.optionsBeside(top)
		n.dropWhatDiffers(top, &own, notices)
		text, err := own.yaml()
		if err != nil {
			return nil, err
		}
		byText[string(text)] = own
		hosts.Add(string(text), n.hostNames(nodes)...)
	}
	for text, group := range hosts.All() {
		override := byText[text]
		if hosts.Len() == 1 {
			top = override.over(top)
		} else if text != "" {
			override.Nodes = group.String()
			top.Overrides = append(top.Overrides, override)
		}
	}
	top.Overrides = append(top.Overrides, nodeNameOverrides(nodes)...)
	text, err := top.yaml()
	const header = "# The site's choices, from `gresgen migrate --print-config`.\n"
	return append([]byte(header), text...), err
}

// yaml returns nothing if no option is set.
func (o configOptions) yaml() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(o), encoder.Close())
	return bytes.TrimPrefix(out.Bytes(), []byte("{}\n")), err
}

// over returns a node's own options on top of the site's type options.
func (o configOptions) over(top configOptions) configOptions {
	o.TypeStyle = cmp.Or(o.TypeStyle, top.TypeStyle)
	o.Type = slices.Concat(top.Type, o.Type)
	return o
}

// hostNames returns the names by which an override finds the node. One probe may stand for several nodes.
func (n node) hostNames(all []node) []string {
	if len(all) > 1 && all[0].Node.Inv == all[1].Node.Inv {
		return []string{n.Node.Inv.Host, n.Node.Name}
	}
	return []string{n.Node.Inv.Host}
}

// nodeNameOverrides keeps NodeName= on lines that have it. A fleet's lines get it anyway, from the host's name.
func nodeNameOverrides(nodes []node) (overrides []configOptions) {
	var probes hostlist.Groups[*inventory.Inventory]
	for _, n := range nodes {
		probes.Add(n.Node.Inv)
		if slices.ContainsFunc(n.Node.LinesOf(slurm.GPU), func(line *slurm.GresLine) bool { return line.Scoped }) {
			probes.Add(n.Node.Inv, n.Node.Name)
		}
	}
	for inv, names := range probes.All() {
		switch {
		case len(names) > 1:
			overrides = append(overrides, configOptions{
				Nodes:    hostlist.Compress(append([]string{inv.Host}, names...)),
				NodeName: hostlist.Compress(names),
			})
		case len(names) == 1 && (probes.Len() == 1 || names[0] != inv.Host):
			overrides = append(overrides, configOptions{Nodes: inv.Host, NodeName: names[0]})
		}
	}
	return overrides
}

// typeOptions names each of the site's models, except those that some node offers without a type.
func typeOptions(site *devices.Site, nodes []node) (top configOptions) {
	typed := map[string]*inventory.GPU{}
	var untyped []*inventory.GPU
	for _, n := range nodes {
		for _, d := range n.Offered() {
			if n.Style.IsTyped() {
				typed[d.Device.GPU.Model] = d.Device.GPU
			} else {
				untyped = append(untyped, d.Device.GPU)
			}
		}
	}
	if len(typed) > 0 && site.UsesShortNames() {
		top.TypeStyle = generator.TypeShort
	}
	for _, model := range generalFirst(typed) {
		selector, err := generator.ParseSelector(modelSelector(model))
		picksUntyped := slices.ContainsFunc(untyped, func(gpu *inventory.GPU) bool {
			return selector.Matches(inventory.Device{GPU: gpu})
		})
		types := site.TypesOf(model)
		isDefault := top.TypeStyle == "" && len(top.Type) == 0 && areDefaults(types)
		if err == nil && !picksUntyped && !isDefault {
			top.Type = append(top.Type, typeRule(site, typed[model], types))
		}
	}
	return top
}

// generalFirst sorts models so that the rule for "RTX 2080 Ti" comes after the one for "RTX 2080", and wins.
func generalFirst(gpus map[string]*inventory.GPU) []string {
	return slices.SortedFunc(maps.Keys(gpus), func(a, b string) int {
		return cmp.Or(len(gpuname.Words(a))-len(gpuname.Words(b)), strings.Compare(a, b))
	})
}

func areDefaults(types map[devices.Kind]string) bool {
	for k, typ := range types {
		if typ != k.DefaultType() {
			return false
		}
	}
	return true
}

// optionsBeside returns what the node needs on top of the site's type options.
func (n node) optionsBeside(top configOptions) configOptions {
	own := n.options()
	if n.Style.HasUUIDs {
		own.SlurmVersion = version(n.Node.Version)
	}
	if !n.Style.IsTyped() {
		return own
	}
	// First the node's own names by model, then single devices.
	gpus := map[string]*inventory.GPU{}
	for _, d := range n.misnamedBy(own.over(top)) {
		gpus[d.Device.GPU.Model] = d.Device.GPU
	}
	for _, model := range generalFirst(gpus) {
		types := map[devices.Kind]string{}
		for _, d := range n.Offered() {
			if k := devices.KindOf(d.Device); k.Model == model {
				types[k] = cmp.Or(types[k], d.Type)
			}
		}
		own.Type = append(own.Type, typeRule(n.site, gpus[model], types))
	}
	for _, d := range n.misnamedBy(own.over(top)) {
		own.Type = append(own.Type, d.Device.ID()+"="+d.Type)
	}

	unordered := own
	unordered.TypeOrder = nil
	if slices.Equal(n.gresUnder(unordered.over(top)).GPUTypes(), own.TypeOrder) {
		return unordered
	}
	return own
}

// misnamedBy returns the offered devices that would get another type under the options.
func (n node) misnamedBy(options configOptions) []*devices.Slot {
	policy, _ := options.readBack()
	// Survey names the devices even if it then finds the names in conflict.
	planned, _, _ := generator.Survey(n.Node.Inv, policy)
	return slices.DeleteFunc(n.Offered(), func(d *devices.Slot) bool {
		hasItsType := func(p generator.Device) bool { return p.UUID == d.Device.UUID() && p.Type == d.Type }
		return slices.ContainsFunc(planned, hasItsType)
	})
}

// gresUnder returns the Gres= that gresgen writes under the options, or nil if it refuses them.
func (n node) gresUnder(options configOptions) slurm.Gres {
	options.NodeName = n.Node.Name
	policy, err := options.readBack()
	if err != nil {
		return nil
	}
	plan, err := generator.Generate(n.Node.Inv, policy)
	if err != nil {
		return nil
	}
	gres, _ := slurm.ParseGres(plan.Nodes[0].Gres)
	return gres
}

// dropWhatDiffers leaves out shares that gresgen would write differently, and warns of every GRES that it lacks.
func (n node) dropWhatDiffers(top configOptions, own *configOptions, notices *notice.List) {
	gres := n.gresUnder(own.over(top))
	var missing []string
	for _, name := range n.Node.Wanted.Names() {
		if !slices.Equal(gres.Of(name).Sorted(), n.Node.Wanted.Of(name).Sorted()) {
			missing = append(missing, name)
		}
	}
	if slices.ContainsFunc(missing, slurm.IsShare) {
		own.MPS = nil
		own.Shards = nil
		own.MPSSharing = ""
		own.UntypedShares = false
	}
	if len(missing) > 0 {
		notices.Warn(n.Node.Name, "the config does not give "+strings.Join(missing, ", ")+" as Gres= has it, "+
			"so `gresgen --output` will keep the file", "keep it true with `gresgen sync` instead")
	}
}

func typeRule(site *devices.Site, gpu *inventory.GPU, types map[devices.Kind]string) string {
	return modelSelector(gpu.Model) + "=" + site.TypeTemplate(gpu, types)
}

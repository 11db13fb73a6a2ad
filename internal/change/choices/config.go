package choices

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/notice"
	"gresgen/internal/slurm"
	"gresgen/internal/text/hostlist"
)

// Config writes the nodes' choices as one config file, and warns of what that cannot
// give. Type names go by model, so that they hold for nodes that are added later too.
func (s *Site) Config(targets []slurm.Target, notices *notice.List) ([]byte, error) {
	nodes := make([]*Node, len(targets))
	for i, target := range targets {
		nodes[i] = s.For(s.site.Resolve(target))
	}
	top := s.typeOptions(nodes)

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
func (n *Node) hostNames(all []*Node) []string {
	if len(all) > 1 && all[0].node.Inv == all[1].node.Inv {
		return []string{n.node.Inv.Host, n.node.Name}
	}
	return []string{n.node.Inv.Host}
}

// nodeNameOverrides keeps NodeName= on lines that have it. A fleet's lines get it anyway, from the host's name.
func nodeNameOverrides(nodes []*Node) (overrides []configOptions) {
	var probes hostlist.Groups[*inventory.Inventory]
	for _, n := range nodes {
		probes.Add(n.node.Inv)
		if slices.ContainsFunc(n.node.LinesOf(slurm.GPU), func(line *slurm.GresLine) bool { return line.Scoped }) {
			probes.Add(n.node.Inv, n.node.Name)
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
func (s *Site) typeOptions(nodes []*Node) (top configOptions) {
	typed := map[string]*inventory.GPU{}
	var untyped []*inventory.GPU
	for _, n := range nodes {
		for _, d := range n.offeredDevices() {
			if n.isTyped {
				typed[d.GPU.Model] = d.GPU
			} else {
				untyped = append(untyped, d.GPU)
			}
		}
	}
	if len(typed) > 0 && s.names.usesShortNames() {
		top.TypeStyle = generator.TypeShort
	}
	for _, model := range generalFirst(typed) {
		selector, err := generator.ParseSelector(modelSelector(model))
		picksUntyped := slices.ContainsFunc(untyped, func(gpu *inventory.GPU) bool {
			return selector.Matches(inventory.Device{GPU: gpu})
		})
		types := map[kind]string{}
		for k := range s.names.votes {
			if k.model == model {
				types[k] = s.names.voted(k)
			}
		}
		isDefault := top.TypeStyle == "" && len(top.Type) == 0 && areDefaults(types)
		if err == nil && !picksUntyped && !isDefault {
			top.Type = append(top.Type, s.names.ruleFor(typed[model], types))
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

func areDefaults(types map[kind]string) bool {
	for k, typ := range types {
		if typ != k.defaultType() {
			return false
		}
	}
	return true
}

// ruleFor writes one type rule for a model. A selector picks a GPU's slices too, so
// for a model that can be sliced it is a template, in which slices get their profile.
func (n *names) ruleFor(gpu *inventory.GPU, types map[kind]string) string {
	whole := kind{model: gpu.Model}
	wholeName := cmp.Or(types[whole], n.typeFor(whole))
	rule := modelSelector(gpu.Model) + "="
	if !gpuname.CanBeSliced(gpu) {
		return rule + wholeName
	}
	pattern := n.slicePattern(gpu.Model)
	var exceptions string
	byProfile := func(a, b kind) int { return strings.Compare(a.profile, b.profile) }
	for _, k := range slices.SortedFunc(maps.Keys(types), byProfile) {
		if k != whole && types[k] != pattern.nameFor(k.profile) {
			exceptions += fmt.Sprintf("{{else if eq .Profile %q}}%s", k.profile, types[k])
		}
	}
	if exceptions == "" && pattern == (slicePattern{prefix: wholeName + "_", dot: "."}) {
		return rule + wholeName + "{{with .Profile}}_{{.}}{{end}}"
	}
	profile := "{{.Profile}}"
	if pattern.dot != "." {
		profile = fmt.Sprintf(`{{replace "." %q .Profile}}`, pattern.dot)
	}
	return rule + "{{if not .Profile}}" + wholeName + exceptions + "{{else}}" + pattern.prefix + profile + "{{end}}"
}

// optionsBeside returns what the node needs on top of the site's type options.
func (n *Node) optionsBeside(top configOptions) configOptions {
	own := n.options()
	if n.habits.hasUUIDs {
		own.SlurmVersion = version(n.node.Version)
	}
	if !n.isTyped {
		return own
	}
	// First the node's own names by model, then single devices.
	gpus := map[string]*inventory.GPU{}
	for _, d := range n.misnamedBy(own.over(top)) {
		gpus[d.GPU.Model] = d.GPU
	}
	for _, model := range generalFirst(gpus) {
		types := map[kind]string{}
		for _, d := range n.offeredDevices() {
			if k := kindOf(d.Device); k.model == model {
				types[k] = cmp.Or(types[k], d.typ)
			}
		}
		own.Type = append(own.Type, n.site.names.ruleFor(gpus[model], types))
	}
	for _, d := range n.misnamedBy(own.over(top)) {
		own.Type = append(own.Type, d.ID()+"="+d.typ)
	}

	unordered := own
	unordered.TypeOrder = nil
	if slices.Equal(gpuTypes(n.gresUnder(unordered.over(top))), own.TypeOrder) {
		return unordered
	}
	return own
}

// misnamedBy returns the offered devices that would get another type under the options.
func (n *Node) misnamedBy(options configOptions) []*deviceChoice {
	policy, _ := options.readBack()
	// Survey names the devices even if it then finds the names in conflict.
	planned, _, _ := generator.Survey(n.node.Inv, policy)
	return slices.DeleteFunc(n.offeredDevices(), func(d *deviceChoice) bool {
		return slices.ContainsFunc(
			planned,
			func(p generator.Device) bool { return p.UUID == d.UUID() && p.Type == d.typ },
		)
	})
}

// gresUnder returns the Gres= that gresgen writes under the options, or nil if it refuses them.
func (n *Node) gresUnder(options configOptions) slurm.Gres {
	options.NodeName = n.node.Name
	policy, err := options.readBack()
	if err != nil {
		return nil
	}
	plan, err := generator.Generate(n.node.Inv, policy)
	if err != nil {
		return nil
	}
	gres, _ := slurm.ParseGres(plan.Nodes[0].Gres)
	return gres
}

// dropWhatDiffers leaves out shares that gresgen would write differently, and warns of every GRES that it lacks.
func (n *Node) dropWhatDiffers(top configOptions, own *configOptions, notices *notice.List) {
	gres := n.gresUnder(own.over(top))
	var missing []string
	for _, name := range n.node.Wanted.Names() {
		if !slices.Equal(gres.Of(name).Sorted(), n.node.Wanted.Of(name).Sorted()) {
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
		notices.Warn(n.node.Name, "the config does not give "+strings.Join(missing, ", ")+" as Gres= has it, "+
			"so `gresgen --output` will keep the file", "keep it true with `gresgen sync` instead")
	}
}

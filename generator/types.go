package generator

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/tmpl"
)

// TypeRule names the type of the devices that its selector picks.
type TypeRule struct {
	Selector
	// Either literal or template is set.
	literal  string
	template *template.Template
}

// typeData is what a TypeRule's template sees. Type is the type style's name.
type typeData struct {
	Hardware
	Type string
}

// ParseTypeRule reads SELECTOR=TEMPLATE.
func ParseTypeRule(s string) (TypeRule, error) {
	before, after, found := strings.Cut(s, "=")
	if !found {
		return TypeRule{}, fmt.Errorf("write SELECTOR=TYPE, such as name:T4=small or all=gpu{{.Minor}}")
	}
	selector, err := ParseSelector(before)
	if err != nil {
		return TypeRule{}, err
	}
	selector.Origin = s
	if after = strings.Trim(after, " "); !strings.Contains(after, "{{") {
		return TypeRule{Selector: selector, literal: after}, slurm.ValidateType(after)
	}
	parsed, err := tmpl.Parse("type", after, tmpl.Repeatable())
	return TypeRule{Selector: selector, template: parsed}, err
}

func (r TypeRule) name(d *device) (string, error) {
	if r.template == nil {
		return r.literal, nil
	}
	out, err := tmpl.Run(r.template, typeData{d.Hardware, d.Type}, 1024)
	if err != nil {
		return "", err
	}
	return string(out), slurm.ValidateType(string(out))
}

func (n *nodePlan) nameTypes() error {
	// Devices of one kind get the same name from a style.
	var kind *device
	var styled string
	for _, d := range n.scheduled {
		if kind == nil || d.Model != kind.Model || d.Profile != kind.Profile {
			kind, styled = d, n.styledType(d.source)
		}
		d.Type = styled
		if i := lastMatch(n.policy.Types, d.source); i >= 0 {
			var err error
			if d.Type, err = n.policy.Types[i].name(d); err != nil {
				return fmt.Errorf("%s: for %s: %w", n.policy.Types[i].Origin, d.source, err)
			}
		} else if n.policy.TypeStyle != TypeNone {
			if err := slurm.ValidateType(styled); err != nil {
				return fmt.Errorf("%s: %w; name it with --type %s=NAME", d.source, err, d.PCI)
			}
		}
	}
	return n.checkTypes()
}

func (n *nodePlan) styledType(d inventory.Device) string {
	switch n.policy.TypeStyle {
	case TypeNone:
		return ""
	case TypeShort:
		if d.Slice != nil {
			return n.shortModel(d.GPU) + "_" + strings.ToLower(d.Slice.Profile)
		}
		return n.shortModel(d.GPU)
	case TypeAutoDetect:
	}
	return slurm.Carriable(slurm.DetectedType(d))
}

var (
	brandWord  = regexp.MustCompile(`^(nvidia|tesla|geforce|quadro|grid)$`)
	detailWord = regexp.MustCompile(`^(\d+gb?|pcie|sxm\d*|hbm\d*e?|nvl|generation|server|workstation|edition)$`)
)

// shortModel returns the shortest form of the GPU's model that no other model on
// the node has: a100, else a100_sxm4_40gb, else AutoDetect's.
func (n *nodePlan) shortModel(gpu *inventory.GPU) string {
	for _, form := range []func(string) string{
		func(model string) string {
			model, _, _ = strings.Cut(model, "-")
			return strings.Join(slices.DeleteFunc(slices.DeleteFunc(words(model), brandWord.MatchString), detailWord.MatchString), "")
		},
		func(model string) string {
			return strings.Join(slices.DeleteFunc(words(model), brandWord.MatchString), "_")
		},
	} {
		name := slurm.Carriable(form(gpu.Model))
		alike := func(other inventory.GPU) bool {
			return other.Model != gpu.Model && slurm.Carriable(form(other.Model)) == name
		}
		if name != "" && !slices.ContainsFunc(n.inv.GPUs, alike) {
			return name
		}
	}
	return slurm.Carriable(slurm.DetectedType(inventory.Device{GPU: gpu}))
}

// checkTypes refuses types under which a job would not get what it asks for.
func (n *nodePlan) checkTypes() error {
	origin := func(devices ...*device) string {
		for _, d := range devices {
			if i := lastMatch(n.policy.Types, d.source); i >= 0 {
				return n.policy.Types[i].Origin
			}
		}
		return "--type-style " + string(cmp.Or(n.policy.TypeStyle, TypeAutoDetect))
	}
	var firsts []*device
	for _, d := range n.scheduled {
		known := false
		for _, other := range firsts {
			switch {
			case d.Type == other.Type:
				known = true
				if d.Type != "" && slurm.Misleads(d.Type, d.source, other.source) {
					return fmt.Errorf("%s: the type %s would cover both %s and %s, so a job could not choose; give each its own type, or use --type-style none",
						origin(d, other), d.Type, other.source, d.source)
				}
			case d.Type == "" || other.Type == "":
				return fmt.Errorf("%s: Slurm needs a type on every GPU or on none; with --type-style none, start with --type all=NAME", origin(d, other))
			case strings.EqualFold(d.Type, other.Type) || slurm.ID(d.Type) == slurm.ID(other.Type):
				return fmt.Errorf("%s: Slurm cannot tell the types %s and %s apart; rename one with --type", origin(d, other), other.Type, d.Type)
			}
		}
		if known {
			continue
		}
		if firsts = append(firsts, d); d.Type != "" && '0' <= d.Type[0] && d.Type[0] <= '9' {
			n.warn("the type %s starts with a digit, so jobs must always give a count, as in --gres=gpu:%[1]s:1", d.Type)
		}
	}
	return nil
}

// order sorts the devices as Slurm will number them: by type, and within a type
// by line. Links= columns and Gres= follow this order.
func (n *nodePlan) order() error {
	rank := func(d *device) int { return min(len(d.Profile), 1) }
	slices.SortStableFunc(n.scheduled, func(a, b *device) int { return rank(a) - rank(b) })
	var types []string
	for _, typ := range n.policy.TypeOrder {
		if len(n.scheduled) > 0 && !slices.ContainsFunc(n.scheduled, func(d *device) bool { return d.Type == typ }) {
			n.warn("--type-order names %s, which no device has as its type", typ)
		}
		types = append(types, typ)
	}
	for _, d := range n.scheduled {
		if !slices.Contains(types, d.Type) {
			types = append(types, d.Type)
		}
	}
	slices.SortStableFunc(n.scheduled, func(a, b *device) int { return slices.Index(types, a.Type) - slices.Index(types, b.Type) })
	for i, d := range n.scheduled {
		d.Index = i
	}
	return nil
}

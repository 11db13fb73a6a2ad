package generator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"gresgen/generator/inventory"
	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/gpu/selector"
	"gresgen/internal/slurm"
	"gresgen/internal/text/tmpl"
)

// maxTemplateResult bounds, in bytes, what the template of a type or feature may give.
const maxTemplateResult = 1024

// TypeRule names the type of the devices that its selector picks.
type TypeRule struct {
	Selector
	// Either literal or template is set.
	literal  string
	template *template.Template
}

// typeData is what the template of a TypeRule or a Feature sees.
type typeData struct {
	Hardware
	Type string
}

// ParseTypeRule reads SELECTOR=TEMPLATE.
func ParseTypeRule(s string) (TypeRule, error) {
	devices, name, found := strings.Cut(s, "=")
	if !found {
		return TypeRule{}, errors.New("write SELECTOR=TYPE, such as name:T4=small or all=gpu{{.Minor}}")
	}
	picker, err := ParseSelector(devices)
	if err != nil {
		return TypeRule{}, err
	}
	picker.Origin = s
	name = strings.Trim(name, " ")
	if !strings.Contains(name, "{{") {
		return TypeRule{Selector: picker, literal: name}, slurm.ValidateType(name)
	}
	parsed, err := tmpl.Parse("type", name, tmpl.Repeatable())
	return TypeRule{Selector: picker, template: parsed}, err
}

// name returns the device's type. Styled is the one that the type style gives.
func (r TypeRule) name(d *device, styled string) (string, error) {
	if r.template == nil {
		return r.literal, nil
	}
	out, err := tmpl.Run(r.template, typeData{Hardware: d.Hardware, Type: styled}, maxTemplateResult)
	if err != nil {
		return "", err
	}
	return string(out), slurm.ValidateType(string(out))
}

func (n *nodePlan) nameTypes() error {
	type kind struct{ model, profile string }
	styledTypes := map[kind]string{}
	for _, d := range n.scheduled {
		key := kind{model: d.Model, profile: d.Profile}
		styled, known := styledTypes[key]
		if !known {
			styled = n.styledType(d.source)
			styledTypes[key] = styled
		}
		if err := n.nameType(d, styled); err != nil {
			return err
		}
	}
	return n.checkTypes()
}

func (n *nodePlan) nameType(d *device, styled string) error {
	if rule, isPicked := selector.Last(n.policy.Types, d.source); isPicked {
		name, err := rule.name(d, styled)
		if err != nil {
			return fmt.Errorf("%s: for %s: %w", rule.Origin, d.source, err)
		}
		d.Type = name
		return nil
	}
	d.Type = cmp.Or(n.policy.Devices[d.source.ID()].Type, styled)
	if d.Type == "" && n.policy.TypeStyle == TypeNone {
		return nil
	}
	if err := slurm.ValidateType(d.Type); err != nil {
		return fmt.Errorf("%s: %w; name it with --type %s=NAME", d.source, err, d.PCI)
	}
	return nil
}

func (n *nodePlan) styledType(d inventory.Device) string {
	switch {
	case n.policy.TypeStyle == TypeNone:
		return ""
	case n.policy.TypeStyle != TypeShort:
		return slurm.DefaultType(d)
	case d.Slice != nil:
		return n.shortModel(d.GPU) + "_" + strings.ToLower(d.Slice.Profile)
	}
	return n.shortModel(d.GPU)
}

// shortModel returns the shortest form of the GPU's model that no other model on
// the node has: a100, else a100_sxm4_40gb, else AutoDetect's.
func (n *nodePlan) shortModel(gpu *inventory.GPU) string {
	for _, form := range []func(model string) string{gpuname.Short, gpuname.Detailed} {
		name := slurm.CleanType(form(gpu.Model))
		isAmbiguous := slices.ContainsFunc(n.inv.GPUs, func(other inventory.GPU) bool {
			return other.Model != gpu.Model && slurm.CleanType(form(other.Model)) == name
		})
		if name != "" && !isAmbiguous {
			return name
		}
	}
	return slurm.DefaultType(inventory.Device{GPU: gpu})
}

// checkTypes refuses types under which a job would not get what it asks for.
func (n *nodePlan) checkTypes() error {
	var firstOfEachType []*device
	for _, d := range n.scheduled {
		for _, earlier := range firstOfEachType {
			if problem := typeConflict(earlier, d); problem != "" {
				return errors.New(n.typeOrigin(d, earlier) + ": " + problem)
			}
		}
		if slices.ContainsFunc(firstOfEachType, func(earlier *device) bool { return earlier.Type == d.Type }) {
			continue
		}
		firstOfEachType = append(firstOfEachType, d)
		if slurm.StartsWithDigit(d.Type) {
			n.warn("the type %s starts with a digit, so jobs must always give a count, "+
				"as in --gres=gpu:%[1]s:1", d.Type)
		}
	}
	return nil
}

// typeConflict says why two devices cannot have their types on one node, or returns "".
func typeConflict(a, b *device) string {
	switch {
	case a.Type == b.Type:
		if a.Type != "" && slurm.Misleads(a.Type, a.source, b.source) {
			return fmt.Sprintf("the type %s would cover both %s and %s, so a job could not choose; "+
				"give each its own type, or use --type-style none", a.Type, a.source, b.source)
		}
	case a.Type == "" || b.Type == "":
		return "Slurm needs a type on every GPU or on none; with --type-style none, start with --type all=NAME"
	case strings.EqualFold(a.Type, b.Type) || slurm.ID(a.Type) == slurm.ID(b.Type):
		return fmt.Sprintf("Slurm cannot tell the types %s and %s apart; rename one with --type", a.Type, b.Type)
	}
	return ""
}

// typeOrigin names the flag or config line that gave one of the devices its type.
func (n *nodePlan) typeOrigin(devices ...*device) string {
	for _, d := range devices {
		if rule, isPicked := selector.Last(n.policy.Types, d.source); isPicked {
			return rule.Origin
		}
	}
	return "--type-style " + string(cmp.Or(n.policy.TypeStyle, TypeAutoDetect))
}

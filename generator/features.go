package generator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/tmpl"
)

// Feature adds to a node line's Features=, by which jobs choose a node with --constraint.
type Feature struct {
	// Origin names the feature in messages: a flag, or a file and line.
	Origin string
	// Either builtin or template is set.
	builtin  func(*device) string
	template *template.Template
}

// builtinFeatures give "" where the device does not report the fact.
var builtinFeatures = map[string]func(*device) string{
	"model": func(d *device) string {
		return slurm.CleanType(cmp.Or(gpuname.Short(d.Model), gpuname.Bare(d.Model)))
	},
	"architecture": func(d *device) string { return gpuname.Bare(d.Architecture) },
	"compute": func(d *device) string {
		if d.ComputeCapability == "" {
			return ""
		}
		return "sm" + gpuname.Bare(d.ComputeCapability)
	},
	"memory":         func(d *device) string { return inGB(d.MemoryGiB) },
	"nominal-memory": func(d *device) string { return inGB(gpuname.NominalMemoryGB(d.source)) },
}

func inGB(size int) string {
	if size == 0 {
		return ""
	}
	return strconv.Itoa(size) + "gb"
}

// ParseFeature reads model, architecture, compute, memory, nominal-memory, or a template.
func ParseFeature(s string) (Feature, error) {
	feature := Feature{Origin: s, builtin: builtinFeatures[strings.ToLower(s)]}
	if feature.builtin != nil {
		return feature, nil
	}
	if !strings.Contains(s, "{{") {
		if err := validateLiteralFeature(s); err != nil {
			return Feature{}, err
		}
	}
	var err error
	feature.template, err = tmpl.Parse("feature", s, tmpl.Repeatable())
	return feature, err
}

// validateLiteralFeature refuses what is probably a mistyped built-in name.
func validateLiteralFeature(s string) error {
	if err := validateFeatureName(s); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(builtinFeatures)) {
		// A feature such as "no" was valid before there was nominal-memory.
		isStart := strings.HasPrefix(name, strings.ToLower(s)) && name != "nominal-memory"
		if isStart || text.Distance(s, name) <= 2 {
			return fmt.Errorf(`did you mean %s? For a feature with just this name, write {{"%s"}}`, name, s)
		}
	}
	return nil
}

func validateFeatureName(name string) error {
	if name == "" || len(name) > 128 || slurm.CleanType(name) != name || strings.Contains(name, "+") {
		return fmt.Errorf("a feature cannot be %s; use up to 128 letters, digits and _ . -", text.Quote(name))
	}
	return nil
}

func (f Feature) namesFor(d *device) ([]string, error) {
	var list string
	switch {
	case f.builtin != nil:
		list = f.builtin(d)
	case f.template != nil:
		out, err := tmpl.Run(f.template, typeData{Hardware: d.Hardware, Type: d.Type}, maxTemplateResult)
		if err != nil {
			return nil, err
		}
		list = string(out)
	}
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		if err := validateFeatureName(name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func (n *nodePlan) addFeatures() error {
	for _, feature := range n.policy.Features {
		if err := n.addFeature(feature); err != nil {
			return err
		}
	}
	return nil
}

// addFeature gives the node the names that are true of every scheduled device,
// since a constraint picks a node and not a GPU.
func (n *nodePlan) addFeature(feature Feature) error {
	prefix := cmp.Or(n.policy.FeaturePrefix, slurm.DefaultFeaturePrefix)
	var order []string
	devicesWith := map[string]int{}
	for _, d := range n.scheduled {
		names, err := feature.namesFor(d)
		if err != nil {
			return fmt.Errorf("%s: for %s: %w", feature.Origin, d.source, err)
		}
		for i, name := range names {
			if devicesWith[name] == 0 {
				order = append(order, name)
			}
			if !slices.Contains(names[:i], name) {
				devicesWith[name]++
			}
		}
	}
	var leftOut []string
	for _, name := range order {
		if devicesWith[name] < len(n.scheduled) {
			leftOut = append(leftOut, prefix+name)
		} else if !slices.Contains(n.features, prefix+name) {
			n.features = append(n.features, prefix+name)
		}
	}
	if len(leftOut) > 0 {
		const problem = "%s: left out, since not true of every scheduled device: %s"
		n.warn(problem, feature.Origin, strings.Join(leftOut, ", "))
	}
	if len(order) == 0 && feature.builtin != nil && len(n.scheduled) > 0 {
		n.warn("%s: left out, since the driver does not report it", feature.Origin)
	}
	return nil
}

package host

import (
	"context"
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/node/links"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
)

// Node is this machine, when lines are generated for it.
type Node struct {
	System System
	// Root holds /dev, and may be "".
	Root string
	Inv  *inventory.Inventory
	// AskedVersion is the Slurm that the policy names, or 0.
	AskedVersion slurm.Version
}

// Warnings says what this machine lacks for some lines to work. The lines
// themselves never depend on what is installed.
func (n Node) Warnings(ctx context.Context, group generator.Group) (notices []generator.Notice) {
	for _, warning := range []string{n.aboutLinks(group), n.aboutFence(ctx, group), n.aboutPlugin(group)} {
		if warning != "" {
			notices = append(notices, generator.Notice{Level: generator.Warning, Text: warning})
		}
	}
	return notices
}

func (n Node) aboutLinks(group generator.Group) string {
	if !group.StableNames {
		return ""
	}
	names, err := links.OutOfDate(n.Root, n.Inv)
	if err != nil || len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("%s has %s missing or stale, so slurmd would stop or offer the wrong device; "+
		"run `gresgen link`, and enable gresgen-link.service", links.Dir(n.Root), text.Count(len(names), "link"))
}

func (n Node) aboutFence(ctx context.Context, group generator.Group) string {
	fence := slices.IndexFunc(group.Lines, func(line generator.Line) bool {
		return line.Name != slurm.GPU && !slurm.IsShare(line.Name) && line.File+line.MultipleFiles != ""
	})
	// The generator has already warned about a version that was asked for.
	if fence < 0 || n.AskedVersion != 0 {
		return ""
	}
	if installed, found := n.System.InstalledSlurm(ctx); found {
		return installed.FenceWeakness(group.Lines[fence].Name)
	}
	return ""
}

func (n Node) aboutPlugin(group generator.Group) string {
	if group.AutoDetect != string(slurm.DetectNVML) || n.Root != "" || !n.System.LacksNVMLPlugin("") {
		return ""
	}
	harm := "--keep-nvml has no GPU accounting or --gpu-freq to keep"
	if n.System.BuiltWithNVML() {
		harm += ", and slurmd may not start"
	}
	return "the installed Slurm has no gpu_nvml.so, so " + harm + "; install that plugin, or drop the option"
}

package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/templates"
)

const maxTemplateSize = 1 * text.MiB

type generateCommand struct {
	source           source
	policy           policy
	destination      destination
	format, template string
}

func newGenerate() *cobra.Command {
	var c generateCommand
	cmd := &cobra.Command{
		Use:   "gresgen",
		Short: "Write Slurm's gres.conf from a node's NVIDIA GPUs",
		Long: `gresgen asks a node's NVIDIA GPUs what they are, and prints the explicit gres.conf
that replaces AutoDetect. If the node cannot be trusted it prints nothing, and says why.

A SELECTOR is all, display, name:WORDS, profile:1g.5gb, a PCI address, a UUID or /dev/nvidiaN.

Exit status: 0 done, 1 check or --diff found something, 2 wrong usage or a bad file,
3 the hardware cannot be trusted, 4 --output kept the old file.`,
		Example: `  gresgen > gres.conf
  gresgen --format slurm.conf
  gresgen --example dgx-a100
  gresgen --exclude 'name:GT 710' --output /etc/slurm/gres.conf
  gresgen --inventory inventories/ --output /etc/slurm/gres.conf`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, "What to write", func(set *pflag.FlagSet) {
		set.StringVar(&c.format, "format", "gres.conf", "one `FORMAT` of "+strings.Join(templates.Names(), ", "))
		set.StringVar(&c.template, "template", "", "render the plan with the Go template in `FILE`")
		c.destination.addFlags(set)
		set.BoolVar(&c.destination.force, "force", false, "with --output: allow a change that slurm.conf must follow")
	})
	completeWith(cmd, "format", templates.Names()...)
	c.source.addFlags(cmd, false)
	c.policy.addFlags(cmd)
	return cmd
}

func (c *generateCommand) run(cmd *cobra.Command) error {
	layout, err := c.layout()
	if err = cmp.Or(exclusive(cmd, "template", "format"), c.destination.validate(cmd), err); err != nil {
		return err
	}
	if err := c.policy.open(cmd, &c.source); err != nil {
		return err
	}
	plan, err := c.plan(cmd)
	if err != nil {
		return err
	}
	plan.Example = c.source.example
	result, err := layout.Render(plan)
	if err != nil {
		return err
	}
	if c.template != "" || c.format == "gres" {
		c.source.sayIfExample(cmd)
	}
	sayAll(cmd, plan.Notices)
	return c.destination.write(cmd, result, plan)
}

func (c *generateCommand) layout() (*templates.Template, error) {
	if c.template == "" {
		layout, err := templates.Builtin(c.format)
		return layout, about("--format", err)
	}
	data, err := text.FromFile(c.template, maxTemplateSize, text.Read)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, fmt.Errorf("%s is empty; `gresgen templates gres.conf` prints a template to start from", c.template)
	}
	return templates.Parse(c.template, strings.ReplaceAll(string(data), "\r\n", "\n"))
}

// plan verifies each kind of node as it first meets it, so that no inventory has
// to be kept.
func (c *generateCommand) plan(cmd *cobra.Command) (plan *generator.Plan, err error) {
	v, err := newVerifier()
	if err != nil {
		return nil, err
	}
	var fleet generator.Fleet
	err = c.source.each(cmd, func(file string, inv *inventory.Inventory) error {
		policy, err := c.policy.forNode(cmd, &c.source, inv, !c.destination.diff)
		if err != nil {
			return err
		}
		if c.source.fleet {
			if unlike, err := fleet.Add(file, inv, policy); !unlike {
				return err
			}
		}
		if plan, err = generator.Generate(inv, policy); err != nil {
			return err
		}
		return v.verify(plan, inv, slurm.Version(policy.SlurmVersion))
	})
	if err == nil && c.source.fleet {
		return fleet.Plan()
	}
	return plan, err
}

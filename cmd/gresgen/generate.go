package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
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
	plan, samples, err := c.plan(cmd)
	if err != nil {
		return err
	}
	plan.Example = c.source.example
	result, err := layout.Render(plan)
	if err == nil {
		err = verify(plan, samples)
	}
	if err != nil {
		return err
	}
	if plan.Example != "" && (c.template != "" || c.format == "gres") {
		say(cmd, generator.Hint, "this is the built-in example "+plan.Example+", not this machine")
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

// sample is one node of a group, against which the group's lines are verified.
type sample struct {
	inv     *inventory.Inventory
	version slurm.Version
}

// plan also returns the samples by node name. A single node's is under "".
func (c *generateCommand) plan(cmd *cobra.Command) (plan *generator.Plan, samples map[string]sample, err error) {
	var fleet generator.Fleet
	samples = map[string]sample{}
	err = c.source.each(cmd, func(file string, inv *inventory.Inventory) error {
		policy, err := c.policy.forNode(cmd, &c.source, inv, !c.destination.diff)
		if err != nil {
			return err
		}
		name := ""
		if c.source.fleet {
			name, err = fleet.Add(file, inv, policy)
		} else {
			plan, err = generator.Generate(inv, policy)
		}
		if name != "" || !c.source.fleet {
			samples[name] = sample{inv, slurm.Version(policy.SlurmVersion)}
		}
		return err
	})
	if err == nil && c.source.fleet {
		plan, err = fleet.Plan()
	}
	return plan, samples, err
}

// verify puts the plan's gres.conf and node lines through check, whatever
// format was asked for, so that nothing leaves that Slurm's model finds wrong.
func verify(plan *generator.Plan, samples map[string]sample) error {
	files := slurm.Files{"cgroup.conf": ""}
	for _, name := range []string{"gres.conf", "slurm.conf"} {
		layout, err := templates.Builtin(name)
		if err != nil {
			return err
		}
		content, err := layout.Render(plan)
		if err != nil {
			return err
		}
		files[name] = string(content)
	}
	files["slurm.conf"] += "SelectType=select/cons_tres\n"
	site, err := slurm.Load(files, "slurm.conf", "", slurm.V2611)
	if err != nil {
		return err
	}

	var targets []check.Target
	for _, group := range plan.Groups {
		for _, host := range group.Hosts {
			if s := cmp.Or(samples[host], samples[""]); s.inv != nil {
				def := *site.Conf.Def(host)
				def.Parameters = group.SlurmdParameters
				targets = append(targets, check.Target{Name: host, Def: &def, Inv: s.inv, Version: cmp.Or(s.version, slurm.Newest)})
				break
			}
		}
	}
	var problems []error
	for _, f := range check.Run(site, targets) {
		if f.Severity == check.Error {
			problems = append(problems, fmt.Errorf("%s: the result would be wrong: %s [%s]; look at --type and the rest of the policy", f.Nodes, f.Message, f.Rule))
		}
	}
	return errors.Join(problems...)
}

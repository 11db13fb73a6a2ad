package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/change/guard"
	"gresgen/internal/change/output"
	"gresgen/internal/change/verdict"
	"gresgen/internal/node/gather"
	"gresgen/internal/node/host"
	"gresgen/internal/planner"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
	"gresgen/templates"
)

const maxTemplateSize = 1 * text.MiB

type generateCommand struct {
	source           source
	policy           policyFlags
	destination      destination
	format, template string
	inService        bool

	// machines keeps the inventories for the guard, and askedVersion is the policy's Slurm.
	machines     []guard.Machine
	askedVersion slurm.Version
}

func newGenerate() *cobra.Command {
	var c generateCommand
	cmd := &cobra.Command{
		Use:   "gresgen",
		Short: "Write Slurm's gres.conf from a node's NVIDIA GPUs",
		Long: `gresgen asks a node's NVIDIA GPUs what they are, and prints the explicit gres.conf
that replaces AutoDetect. If the node cannot be trusted it prints nothing, and says why.

A SELECTOR is all, display, name:WORDS, profile:1g.5gb, type:TYPE, a PCI address, a UUID or /dev/nvidiaN.

Exit status: 0 done, 1 check, sync or --diff found something, 2 wrong usage or a bad file,
3 the hardware cannot be trusted, 4 the old file is kept until you pass --force.`,
		Example: `  gresgen > gres.conf
  gresgen --format slurm.conf
  gresgen --example dgx-a100
  gresgen --exclude 'name:GT 710' --output /etc/slurm/gres.conf
  gresgen --inventory inventories/ --device-names stable --output /etc/slurm/gres.conf`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	group(cmd, whatToWrite, func(set *pflag.FlagSet) {
		set.StringVar(&c.format, "format", "gres.conf", "one `FORMAT` of "+strings.Join(templates.Names(), ", "))
		set.StringVar(&c.template, "template", "", "render the plan with the Go template in `FILE`")
		c.destination.addFlags(set)
		set.BoolVar(&c.destination.force, "force", false, "with --output: allow a change that slurm.conf must follow")
		set.BoolVar(&c.inService, inServiceFlag, false,
			"with --output: exit 1 while this node has jobs, and refuse a change for which the controller must restart")
	})
	completeWith(cmd, "format", templates.Names()...)
	c.source.addFlags(cmd)
	c.policy.addFlags(cmd)
	return cmd
}

func (c *generateCommand) run(cmd *cobra.Command) error {
	if err := cmp.Or(exclusive(cmd, "template", "format"), exclusive(cmd, inServiceFlag, "inventory", "example"), c.destination.validate(cmd)); err != nil {
		return err
	}
	if c.inService && !c.destination.isFile() {
		return errors.New("--in-service needs --output FILE")
	}
	layout, err := c.layout()
	if err != nil {
		return err
	}
	if err := c.source.open(cmd); err != nil {
		return err
	}
	if err := c.policy.open(cmd); err != nil {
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
	for _, planned := range plan.Notices {
		say(cmd, planner.NoticeOf(planned).Severity, planned.Text)
	}
	return c.deliver(cmd, result, plan)
}

func (c *generateCommand) deliver(cmd *cobra.Command, result []byte, plan *generator.Plan) (err error) {
	var service serviceState
	if c.inService {
		if service, err = askServiceState(cmd, c.machines[0]); err != nil {
			return err
		}
	}
	if service.whyBusy != "" {
		return service.sayDeferred(cmd, c.destination.path)
	}
	return c.destination.write(cmd, result, func(file *output.File) verdict.Verdict {
		found := c.replacement(cmd, file, result, plan).Impact()
		judged := verdict.Judge(verdict.Output, found, true)
		if judged.Kept == nil || c.destination.force {
			judged.Refusal = cmp.Or(judged.Refusal, service.refusal(found, c))
		}
		return judged
	})
}

func (c *generateCommand) layout() (*templates.Template, error) {
	if c.template == "" {
		layout, err := templates.Builtin(c.format)
		return layout, errlist.Prefix("--format", err)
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

func (c *generateCommand) plan(cmd *cobra.Command) (*generator.Plan, error) {
	var plans planner.Planner
	var lastInventory *inventory.Inventory
	err := c.source.each(cmd, func(item gather.Item) error {
		inv := item.Inv
		warnOfLabel(cmd, item)
		asked, err := c.policy.forNode(cmd, &c.source, inv, !c.destination.diff)
		if err != nil {
			return err
		}
		lastInventory = inv
		c.askedVersion = slurm.Version(asked.SlurmVersion)
		if c.destination.isFile() {
			c.machines = append(c.machines, guard.Machine{Inv: inv, NodeName: asked.NodeName})
		}
		return plans.Add(item.Source, inv, asked.Policy())
	})
	if err != nil {
		return nil, err
	}
	plan, err := plans.Result(c.source.isFleet)
	if err == nil && c.source.isLive() {
		node := host.Node{
			System:       systemOf(cmd),
			Root:         c.source.probe.options.Root,
			Inv:          lastInventory,
			AskedVersion: c.askedVersion,
		}
		plan.Notices = append(node.Warnings(cmd.Context(), plan.Groups[0]), plan.Notices...)
	}
	return plan, err
}

func (c *generateCommand) replacement(
	cmd *cobra.Command, file *output.File, result []byte, plan *generator.Plan,
) guard.Replacement {
	replacement := guard.Replacement{
		Path:      file.Path,
		Old:       string(file.Old),
		New:       string(result),
		Plan:      plan,
		Machines:  c.machines,
		SlurmConf: host.SlurmConfIn(filepath.Dir(file.Path), filepath.Dir(file.Target)),
	}
	if replacement.SlurmConf == "" {
		// The file may be included from there, as on a configless node.
		replacement.SlurmConf, _ = systemOf(cmd).FindSlurmConf()
	}
	if replacement.SlurmConf != "" {
		replacement.Version, _ = chooseVersion(cmd, c.askedVersion)
	}
	return replacement
}

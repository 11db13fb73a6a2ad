package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/text/errlist"
)

func newProbe() *cobra.Command {
	var src source
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Print this node's inventory as JSON",
		Long: `Print all that gresgen knows about this node, for --inventory to read elsewhere.
Faults are recorded in the inventory; it is then still printed, and the exit status is 3.`,
		Example: `  gresgen probe > "inventories/$(hostname -s).json"
  pdsh -w 'gpu[001-128]' gresgen probe | gresgen sync --inventory -`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runProbe(cmd, &src) },
	}
	src.addFlags(cmd)
	group(cmd, whichNode, src.probe.addCreateFlag)
	return cmd
}

func runProbe(cmd *cobra.Command, src *source) error {
	if err := src.open(cmd); err != nil {
		return err
	}
	inventories, err := src.all(cmd)
	if err != nil {
		return err
	}
	if len(inventories) > 1 {
		return errors.New("probe prints one inventory; give --inventory only one")
	}
	inv := inventories[0].Inv
	data, err := inv.JSON()
	if err != nil {
		return err
	}
	src.sayIfExample(cmd)
	for _, warning := range inv.Warnings {
		say(cmd, notice.Warning, warning.Cause()+"; "+warning.Remedy())
	}
	return cmp.Or(emit(cmd, data), errlist.Prefix(inventories[0].Source, check.FaultErrors(inv, check.EveryFault)))
}

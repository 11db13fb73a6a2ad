package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"gresgen/generator"
	"gresgen/generator/inventory"
)

func newProbe() *cobra.Command {
	var src source
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Print this node's inventory as JSON",
		Long: `Print all that gresgen knows about this node, for --inventory to read elsewhere.
Faults are recorded in the inventory; it is then still printed, and the exit status is 3.`,
		Example: `  gresgen probe > "inventories/$(hostname -s).json"
  ssh gpu01 gresgen probe | gresgen --inventory -`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := src.open(cmd); err != nil {
				return err
			}
			if len(src.files) > 1 {
				return errors.New("probe prints one inventory; give --inventory one file")
			}
			return src.each(cmd, func(_ string, inv *inventory.Inventory) error {
				data, err := inv.JSON()
				if err != nil {
					return err
				}
				src.sayIfExample(cmd)
				for _, warning := range inv.Warnings {
					say(cmd, generator.Warning, warning.Cause()+"; "+warning.Remedy())
				}
				return cmp.Or(emit(cmd, data), faultsOf(inv, anyFault))
			})
		},
	}
	src.addFlags(cmd, true)
	return cmd
}

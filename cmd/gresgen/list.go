package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

func newList() *cobra.Command {
	var src source
	var pol policy
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show each GPU and slice, and what the policy does with it",
		Long: `Show each GPU and slice, what the policy does with it, and what is broken.
The exit status is 0 on a broken node too.`,
		Example: `  gresgen list
  gresgen list --example dgx-station-a100 --type-style short`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := pol.open(cmd, &src); err != nil {
				return err
			}
			var out bytes.Buffer
			err := src.each(cmd, func(_ string, inv *inventory.Inventory) error {
				policy, err := pol.forNode(cmd, &src, inv, true)
				if err != nil {
					return err
				}
				return listNode(cmd, &out, inv, policy, src.example != "")
			})
			if err != nil {
				return err
			}
			return emit(cmd, out.Bytes())
		},
	}
	src.addFlags(cmd, false)
	pol.addFlags(cmd)
	return cmd
}

func listNode(cmd *cobra.Command, out *bytes.Buffer, inv *inventory.Inventory, policy generator.Policy, example bool) error {
	devices, notices, err := generator.Survey(inv, policy)
	var broken []error
	if err != nil {
		broken = each(err)
	}
	for _, problem := range broken {
		if _, is := errors.AsType[*generator.HardwareError](problem); !is {
			return problem
		}
	}
	sayAll(cmd, notices)

	if out.Len() > 0 {
		out.WriteByte('\n')
	}
	title := inv.Host
	if example {
		title += " (built-in example)"
	}
	title += ": " + text.Count(len(inv.GPUs), "GPU")
	if inv.Driver != "" {
		title += ", driver " + inv.Driver
	}
	fmt.Fprintln(out, text.Line(title))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(devices) > 0 {
		fmt.Fprintln(table, "INDEX\tPCI\tMODEL\tMEMORY\tFILES\tTYPE\tCORES\tLINKS\tMPS\tSTATE")
	}
	for _, d := range devices {
		fmt.Fprintln(table, strings.Join(row(d), "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, problem := range broken {
		fmt.Fprintln(out, "broken:", problem)
	}
	return nil
}

func row(d generator.Device) []string {
	var index, memory string
	if d.Index >= 0 {
		index = strconv.Itoa(d.Index)
	}
	if d.MemoryGiB > 0 {
		memory = strconv.Itoa(d.MemoryGiB) + "G"
	}
	var files []string
	for i, file := range d.Files {
		if i > 0 {
			file = path.Base(file)
		}
		files = append(files, file)
	}
	state := string(d.State)
	if d.Reason != "" {
		state += ": " + d.Reason
	} else if d.Shares > 0 {
		state += ", " + text.Count(d.Shares, "share")
	}
	cells := []string{index, string(d.PCI), strings.TrimSpace(d.Model + " " + d.Profile), memory, strings.Join(files, ","), d.Type, d.Cores, d.Links, string(d.MPS), state}
	for i, cell := range cells {
		cells[i] = text.Line(cmp.Or(cell, "-"))
	}
	return cells
}

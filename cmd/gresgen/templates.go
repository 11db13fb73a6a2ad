package main

import (
	"strings"

	"github.com/spf13/cobra"

	"gresgen/templates"
)

func newTemplates() *cobra.Command {
	return &cobra.Command{
		Use:   "templates [NAME]",
		Short: "List the built-in templates, or print one",
		Long: `List the built-in templates, or print one to start your own from.
Templates are Go's text/template with sprig's functions; --format json shows their data.`,
		Example: `  gresgen templates
  gresgen templates gres.conf > my.tmpl && gresgen --template my.tmpl`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: templates.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return emit(cmd, []byte(strings.Join(templates.Names(), "\n")+"\n"))
			}
			source, err := templates.Source(args[0])
			if err != nil {
				return err
			}
			return emit(cmd, []byte(source))
		},
	}
}

package main

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// commands returns gresgen and its own subcommands.
func commands() []*cobra.Command {
	root := newRoot()
	root.InitDefaultVersionFlag()
	return append([]*cobra.Command{root}, root.Commands()...)
}

func TestTheManualPagesAreTrue(t *testing.T) {
	for _, cmd := range commands() {
		cmd.DisableAutoGenTag = true
		// A fixed date keeps the pages stable.
		var page bytes.Buffer
		must(t, doc.GenMan(cmd, &doc.GenManHeader{Section: "1", Source: "gresgen", Manual: "gresgen manual", Date: new(time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC))}, &page))
		golden(t, "packaging/man/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1", page.String())
	}
}

// Command gresgen asks a node's NVIDIA GPUs what they are, and writes the
// explicit Slurm gres.conf and node lines that replace AutoDetect.
package main

import (
	"cmp"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the release build.
var version string

func main() {
	// A reader that has gone, or a file size limit, should give a message and a status.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGXFSZ)
	root := newRoot()
	os.Exit(finish(root, root.Execute()))
}

func newRoot() *cobra.Command {
	root := newGenerate()
	root.Version = cmp.Or(version, builtFrom())
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.AddCommand(
		newProbe(), newList(), newCheck(), newMigrate(), newSync(), newLink(), newTaskProlog(), newTemplates(),
	)
	root.PersistentPreRunE = refuseEmptyValues
	setHelp(root)
	return root
}

// builtFrom describes a build from a checkout. Go names it after its commit.
func builtFrom() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

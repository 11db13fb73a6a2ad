// Command gresgen asks a node's NVIDIA GPUs what they are, and writes the
// explicit Slurm gres.conf and node lines that replace AutoDetect.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"gresgen/internal/node/host"

	"github.com/spf13/cobra"
)

// version is set by the release build.
var version string

func main() { os.Exit(runOn(host.System{})) }

func runOn(system host.System) (status int) {
	// A reader that has gone, or a file size limit, should give a message and a status.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGXFSZ)
	root := newRoot()
	cmd, err := root.ExecuteContextC(context.WithValue(context.Background(), systemKey{}, system))
	return finish(root, disarmAfter(cmd, os.Args[1:], err))
}

type systemKey struct{}

// systemOf returns the machine that a command runs on.
func systemOf(cmd *cobra.Command) host.System { return cmd.Context().Value(systemKey{}).(host.System) }

func newRoot() *cobra.Command {
	root := newGenerate()
	root.Version = cmp.Or(version, builtFrom())
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.AddCommand(
		newProbe(), newList(), newCheck(), newVerify(), newMigrate(), newSync(), newRollout(),
		newLink(), newTaskProlog(), newTemplates(), newStartCUDA(),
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

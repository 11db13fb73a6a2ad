package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/output"
	"gresgen/internal/text"
)

// The exit statuses. They are part of the compatibility promise.
const (
	exitDone     = 0
	exitFound    = 1
	exitUsage    = 2
	exitHardware = 3
	exitKept     = 4
)

// errFound ends a command that has printed its findings or its diff.
var errFound = errors.New("found")

// finish prints each of a command's errors, and returns the exit status.
func finish(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitDone
	} else if errors.Is(err, errFound) {
		return exitFound
	}
	status := exitKept
	for _, one := range each(err) {
		say(cmd, "error", one.Error())
		// A wrong file is mended before a node is suspected.
		if _, is := errors.AsType[*generator.HardwareError](one); is {
			status = min(status, exitHardware)
		} else if _, is := errors.AsType[*output.Kept](one); !is {
			status = exitUsage
		}
	}
	return status
}

// each undoes errors.Join.
func each(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, inner := range joined.Unwrap() {
		all = append(all, each(inner)...)
	}
	return all
}

// about puts a file's name, if there is one, before each of the errors.
func about(file string, err error) error {
	if err == nil || file == "" {
		return err
	}
	all := each(err)
	for i, one := range all {
		all[i] = fmt.Errorf("%s: %w", file, one)
	}
	return errors.Join(all...)
}

// faultsOf returns an error for each of the node's faults that matters.
func faultsOf(inv *inventory.Inventory, matters func(inventory.Fault) bool) error {
	var all []error
	for _, fault := range inv.Faults {
		if matters(fault) {
			all = append(all, &generator.HardwareError{Cause: fault.Cause(), Remedy: fault.Remedy()})
		}
	}
	return errors.Join(all...)
}

func anyFault(inventory.Fault) bool { return true }

// say writes a message to stderr. Its later lines are indented, so that none
// can pass for a message of its own.
func say(cmd *cobra.Command, level generator.Level, message string) {
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	cmd.PrintErrf("gresgen: %s: %s\n", level, strings.Join(lines, "\n  "))
}

func sayAll(cmd *cobra.Command, notices []generator.Notice) {
	for _, notice := range notices {
		say(cmd, notice.Level, notice.Text)
	}
}

// emit writes a whole result to stdout.
func emit(cmd *cobra.Command, result []byte) error {
	if _, err := cmd.OutOrStdout().Write(result); err != nil {
		return fmt.Errorf("cannot write to stdout: %w; do not use what has arrived there", text.Cause(err))
	}
	return nil
}

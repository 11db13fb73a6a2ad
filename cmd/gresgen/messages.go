package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gresgen/internal/change/verdict"
	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/rollout"
	"gresgen/internal/text"
	"gresgen/internal/text/errlist"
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

// errWaits ends a command that has printed what waits for an admin.
var errWaits = errors.New("waits")

func foundIf(isFound bool) error {
	if isFound {
		return errFound
	}
	return nil
}

// finish prints each of a command's errors, and returns the exit status.
func finish(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errFound) {
		return exitFound
	}
	if errors.Is(err, errWaits) {
		return exitKept
	}
	if stop, isStop := errors.AsType[*rollout.Stop](err); isStop {
		return reportStop(cmd, stop)
	}
	// The lowest status wins, since a wrong file should be fixed before a node is suspected.
	status := exitKept
	for _, one := range errlist.Split(err) {
		say(cmd, notice.Error, one.Error())
		status = min(status, statusOf(one))
	}
	return status
}

func reportStop(cmd *cobra.Command, stop *rollout.Stop) int {
	if stop.IsPause {
		say(cmd, notice.Note, stop.Report)
		return exitKept
	}
	say(cmd, notice.Error, stop.Report)
	return exitFound
}

func statusOf(err error) int {
	if check.IsHardwareError(err) {
		return exitHardware
	}
	if _, isKept := errors.AsType[*verdict.Kept](err); isKept {
		return exitKept
	}
	return exitUsage
}

// say writes a message to stderr. Its later lines are indented, so that none
// can pass for a message of its own.
func say(cmd *cobra.Command, severity notice.Severity, message string) {
	level := string(severity)
	if severity == notice.Note {
		level = "hint"
	}
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	cmd.PrintErrf("gresgen: %s: %s\n", level, strings.Join(lines, "\n  "))
}

func sayAll(cmd *cobra.Command, notices []notice.Notice) {
	for _, n := range notices {
		say(cmd, n.Severity, n.String())
	}
}

// sayWarningsLast leaves the warnings where a reader's eye ends.
func sayWarningsLast(cmd *cobra.Command, notices []notice.Notice) {
	rank := func(n notice.Notice) int { return slices.Index(notice.Severities, n.Severity) }
	sayAll(cmd, slices.SortedStableFunc(slices.Values(notices), func(a, b notice.Notice) int { return rank(b) - rank(a) }))
}

// sayWaiting returns what to call when a lock is held by another program.
func sayWaiting(cmd *cobra.Command) func(dir string) {
	return func(dir string) { say(cmd, notice.Note, "waiting for another program to unlock "+dir) }
}

// emit writes a whole result to stdout.
func emit(cmd *cobra.Command, result []byte) error {
	if _, err := cmd.OutOrStdout().Write(result); err != nil {
		return fmt.Errorf("cannot write to stdout: %w; do not use what has arrived there", text.Cause(err))
	}
	return nil
}

// emitOutcome prints the line by which Ansible and other tools learn whether a file changed.
func emitOutcome(cmd *cobra.Command, changed bool, path string) error {
	word := "unchanged"
	if changed {
		word = "changed"
	}
	return emit(cmd, []byte(word+" "+text.Line(path)+"\n"))
}

// emitDifference prints a diff, and ends the command with the status for one.
func emitDifference(cmd *cobra.Command, diff string) error {
	if err := emit(cmd, []byte(diff)); err != nil {
		return err
	}
	return errFound
}

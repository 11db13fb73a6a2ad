package main

import (
	"cmp"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gresgen/examples"
)

// The scripts in testdata/script have two commands of their own:
//
//	status N ARG...                      runs gresgen, and wants exit status N
//	inventory FILE EXAMPLE HOST [A B]... saves an example as HOST's, with each A replaced by B
func TestScripts(t *testing.T) { testscript.Run(t, scriptsIn("testdata/script")) }

func scriptsIn(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status":    statusCommand,
			"inventory": inventoryCommand,
		},
	}
}

func statusCommand(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, failed := errors.AsType[*exec.ExitError](ts.Exec("gresgen", args[1:]...)); failed {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d", status)
	}
	if status > exitFound && ts.ReadFile("stdout") != "" {
		ts.Fatalf("a failure printed a result")
	}
}

func inventoryCommand(ts *testscript.TestScript, _ bool, args []string) {
	inv, err := examples.Load(args[1])
	ts.Check(err)
	inv.Host = args[2]
	data, err := inv.JSON()
	changed := strings.NewReplacer(args[3:]...).Replace(string(data))
	if len(args) > 3 && changed == string(data) {
		ts.Fatalf("nothing was replaced")
	}
	ts.Check(cmp.Or(err, writeAll(ts.MkAbs(args[0]), changed)))
}

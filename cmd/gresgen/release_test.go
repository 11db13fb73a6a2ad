package main

// These tests hold the compatibility promise. testdata/release has what users could
// rely on at release 6a9919e, and in a directory of its own what each later release
// added. Nothing there may change.

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/spf13/pflag"

	"gresgen/internal/check"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/verify"
)

const releaseDir = "testdata/release"

// stillThere fails for each line of a released list that today's list lacks.
func stillThere(t *testing.T, file string, today []string) {
	t.Helper()
	var lists string
	for _, dir := range []string{releaseDir, secondReleaseDir, thirdReleaseDir, fourthReleaseDir} {
		lists += read(t, filepath.Join(dir, file))
	}
	for line := range strings.FieldsFuncSeq(lists, func(r rune) bool { return r == '\n' }) {
		if !slices.Contains(today, line) {
			t.Errorf("%s: this was released, and is gone or has changed: %s", file, line)
		}
	}
}

func flagList() (flags []string) {
	for _, cmd := range commands() {
		flags = append(flags, cmd.CommandPath())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			takesValue := flag.NoOptDefVal == ""
			line := fmt.Sprintf("%s --%s value=%t default=%q", cmd.CommandPath(), flag.Name, takesValue, flag.DefValue)
			flags = append(flags, line)
		})
	}
	return flags
}

func ruleList() (names []string) {
	for _, rule := range append(check.Rules(), verify.Rules...) {
		names = append(names, rule.Name)
	}
	return names
}

func TestReleasedCommandsAndFlagsRemain(t *testing.T) { stillThere(t, "flags.txt", flagList()) }

func TestReleasedRuleNamesRemain(t *testing.T) { stillThere(t, "rules.txt", ruleList()) }

func TestReleasedGoNamesRemain(t *testing.T) { stillThere(t, "api.txt", exportedNames(t)) }

func TestReleasedExitStatusesRemain(t *testing.T) {
	expect.Same(t, []int{exitDone, exitFound, exitUsage, exitHardware, exitKept}, []int{0, 1, 2, 3, 4})
}

func TestReleasedVerdictFieldsRemain(t *testing.T) {
	r := runInRelease(t, "check --json --inventory dgx-a100.json --slurm-conf site/slurm.conf --slurm-version 24.11")
	expect.Same(t, r.status, 1)
	for _, field := range strings.Fields(`version slurm_version slurm_version_from nodes errors warnings notes
		findings file line severity rule message fix refused`) {
		expect.Contains(t, r.stdout, `"`+field+`": `)
	}
}

// exportedNames lists the public packages' names, with their types and values.
func exportedNames(t *testing.T) (names []string) {
	for _, pkg := range []string{"generator", "generator/inventory", "generator/probe", "templates", "examples"} {
		paths, err := filepath.Glob("../../" + pkg + "/*.go")
		expect.NoError(t, err)
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			expect.NoError(t, err)
			ast.FileExports(file)
			for _, name := range declaredIn(file) {
				names = append(names, pkg+": "+name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func declaredIn(file *ast.File) (names []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			receiver := fieldTypes(node.Recv)
			if receiver == "" || ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				names = append(names, fmt.Sprintf("func (%s) %s(%s) (%s)",
					receiver, node.Name, fieldTypes(node.Type.Params), fieldTypes(node.Type.Results)))
			}
		case *ast.ValueSpec:
			for i, name := range node.Names {
				names = append(names, name.Name+" = "+types.ExprString(node.Values[i]))
			}
		case *ast.TypeSpec:
			names = append(names, describeType(node)...)
		default:
			return true
		}
		return false
	})
	return names
}

func describeType(spec *ast.TypeSpec) []string {
	structure, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		return []string{"type " + spec.Name.Name + " " + types.ExprString(spec.Type)}
	}
	names := []string{"type " + spec.Name.Name + " struct"}
	for _, field := range structure.Fields.List {
		description := types.ExprString(field.Type)
		if field.Tag != nil {
			description += " " + field.Tag.Value
		}
		if field.Names == nil {
			names = append(names, spec.Name.Name+" embeds "+description)
		}
		for _, name := range field.Names {
			names = append(names, spec.Name.Name+"."+name.Name+" "+description)
		}
	}
	return names
}

func fieldTypes(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	var all []string
	for _, field := range list.List {
		for range max(len(field.Names), 1) {
			all = append(all, types.ExprString(field.Type))
		}
	}
	return strings.Join(all, ", ")
}

func runInRelease(t *testing.T, commandLine string, more ...string) result {
	cmd := exec.Command("gresgen", append(strings.Fields(commandLine), more...)...)
	cmd.Dir = releaseDir
	return capture(t, cmd)
}

// The wording of comments is not promised, except for the PCI address at the end of a line.
var freeComment = regexp.MustCompile(`(?m)^#.*\n| # [A-Za-z].*`)

func withoutFreeComments(result string) string { return freeComment.ReplaceAllString(result, "") }

func TestReleasedInputsGiveTheReleasedResults(t *testing.T) {
	archive, err := txtar.ParseFile(filepath.Join(releaseDir, "outputs.txtar"))
	expect.NoError(t, err)
	for _, released := range archive.Files {
		t.Run(released.Name, func(t *testing.T) {
			t.Parallel()
			today := runInRelease(t, released.Name).ok(t)
			if json.Valid(released.Data) {
				holdsJSON(t, "", released.Data, []byte(today))
			} else {
				expect.Same(t, withoutFreeComments(today), withoutFreeComments(string(released.Data)))
			}
			if strings.HasPrefix(released.Name, "--") {
				refreshesReleasedFile(t, released, today)
			}
		})
	}
}

// refreshesReleasedFile checks that --output knows the file as its own: it needs
// neither --force nor a backup.
func refreshesReleasedFile(t *testing.T, released txtar.File, today string) {
	dir := t.TempDir()
	// The blank line makes sure that there is something to refresh.
	path := write(t, filepath.Join(dir, "generated"), string(released.Data)+"\n")
	expect.Same(t, runInRelease(t, released.Name, "--output", path).ok(t), "changed "+path+"\n")
	expect.Same(t, read(t, path), today)
	expect.Same(t, names(t, dir), []string{"generated"})
}

// holdsJSON checks that today's JSON has every released value. It may have more fields.
func holdsJSON(t *testing.T, path string, released, today json.RawMessage) {
	var releasedFields, todayFields map[string]json.RawMessage
	var releasedItems, todayItems []json.RawMessage
	switch {
	case json.Unmarshal(released, &releasedFields) == nil && json.Unmarshal(today, &todayFields) == nil:
		for key, value := range releasedFields {
			holdsJSON(t, path+"."+key, value, todayFields[key])
		}
	case json.Unmarshal(released, &releasedItems) == nil && json.Unmarshal(today, &todayItems) == nil &&
		len(releasedItems) == len(todayItems):
		for i, item := range releasedItems {
			holdsJSON(t, fmt.Sprintf("%s[%d]", path, i), item, todayItems[i])
		}
	case !reflect.DeepEqual(released, today):
		t.Errorf("%s was %s, and is now %s", path, released, today)
	}
}

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/notice"
	"gresgen/internal/policy"
	"gresgen/internal/rollout"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/verify"
)

// commands returns gresgen and its own subcommands.
func commands() []*cobra.Command {
	root := newRoot()
	root.InitDefaultVersionFlag()
	shown := slices.DeleteFunc(slices.Clone(root.Commands()), func(cmd *cobra.Command) bool { return cmd.Hidden })
	return append([]*cobra.Command{root}, shown...)
}

func TestTheManualPagesAreTrue(t *testing.T) {
	for _, cmd := range commands() {
		cmd.DisableAutoGenTag = true
		// A fixed date keeps the pages stable.
		var page bytes.Buffer
		expect.NoError(
			t,
			doc.GenMan(
				cmd,
				&doc.GenManHeader{
					Section: "1",
					Source:  "gresgen",
					Manual:  "gresgen manual",
					Date:    new(time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)),
				},
				&page,
			),
		)
		golden(t, "packaging/man/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1", page.String())
	}
}

var (
	generatedPart = regexp.MustCompile(`(?s)<!-- generated: (\w+) -->\n.*?<!-- end -->`)
	consoleBlock  = regexp.MustCompile("(?s)```console\n(.*?)```")
	localLink     = regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation   = regexp.MustCompile(`[^\w -]`)
)

// A page's generated parts come from the code, and its console blocks are run.
func TestTheDocsAreTrue(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	expect.NoError(t, err)
	generators := map[string]func() string{
		"verify": verifyRules,
		"rules":  ruleTables,
		"keys":   configKeys,
		"readme": func() string { return "```\n" + run(t, readmeArguments(t)...).ok(t) + "```\n" },
	}
	for _, path := range append(pages, "../../README.md", "../../CHANGELOG.md", "../../examples/README.md") {
		page := generatedPart.ReplaceAllStringFunc(read(t, path), func(part string) string {
			name := generatedPart.FindStringSubmatch(part)[1]
			return "<!-- generated: " + name + " -->\n" + generators[name]() + "<!-- end -->"
		})
		page = consoleBlock.ReplaceAllStringFunc(page, func(block string) string {
			return "```console\n" + replay(t, consoleBlock.FindStringSubmatch(block)[1]) + "```"
		})
		golden(t, strings.TrimPrefix(path, "../../"), page)
		for _, link := range localLink.FindAllStringSubmatch(page, -1) {
			followLink(t, path, link[1], link[2])
		}
	}
}

func followLink(t *testing.T, from, file, anchor string) {
	t.Helper()
	target := from
	if file != "" {
		target = filepath.Join(filepath.Dir(from), file)
	}
	if _, err := os.Stat(target); err != nil {
		t.Errorf("%s: %v", from, err)
		return
	}
	isAnchor := func(match []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	}
	if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), isAnchor) {
		t.Errorf("%s links to %s#%s, which has no such heading", from, file, anchor)
	}
}

// replay runs a block's commands in the examples directory, and returns them with what they print.
func replay(t *testing.T, block string) string {
	var out strings.Builder
	for line := range strings.Lines(block) {
		if command, is := strings.CutPrefix(line, "$ "); is {
			cmd := exec.Command("sh", "-c", "exec 2>&1; "+command)
			cmd.Dir = "../../examples"
			out.WriteString(line + capture(t, cmd).stdout)
		}
	}
	return out.String()
}

// readmeArguments returns the arguments of the README's first command.
func readmeArguments(t *testing.T) []string {
	command := regexp.MustCompile(`go run ./cmd/gresgen ([^#\n]*)`).FindStringSubmatch(read(t, "../../README.md"))
	return strings.Fields(command[1])
}

func configKeys() string {
	var switches, values, lists []string
	for _, option := range policy.Options {
		key := "`" + option.Name + "`"
		switch {
		case option.List:
			lists = append(lists, key)
		case option.Arg == "":
			switches = append(switches, key)
		default:
			values = append(values, key)
		}
	}
	return fmt.Sprintf("| Value | Keys |\n|---|---|\n| One value | %s |\n| One value or a list | %s |\n"+
		"| `true` or `false` | %s |\n| A list of blocks with `nodes` and any key above | `overrides` |\n\n",
		strings.Join(values, ", "), strings.Join(lists, ", "), strings.Join(switches, ", "))
}

func ruleTables() string {
	var out strings.Builder
	for _, severity := range notice.Severities {
		fmt.Fprintf(&out, "### %s%ss\n\n", strings.ToUpper(string(severity[:1])), severity[1:])
		for _, rule := range check.Rules() {
			if rule.Severity == severity {
				fmt.Fprintf(&out, "- `%s`: %s\n", rule.Name, rule.Summary)
			}
		}
		out.WriteString("\n")
	}
	return out.String()
}

func verifyRules() string {
	var out strings.Builder
	for _, rule := range verify.Rules {
		fmt.Fprintf(&out, "- `%s` (%s): %s\n", rule.Name, rule.Severity, rule.Summary)
	}
	return out.String()
}

func TestEveryJSONFieldIsDocumented(t *testing.T) {
	page := read(t, "../../docs/formats.md")
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if typ.Kind() == reflect.Slice {
			visit(typ.Elem())
		} else if typ.Kind() == reflect.Struct {
			for field := range typ.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" && field.IsExported() {
					if name != "" && !strings.Contains(page, "`"+name+"`") {
						t.Errorf("%s's %s is not in docs/formats.md", typ, name)
					}
					visit(field.Type)
				}
			}
		}
	}
	for _, typ := range []reflect.Type{
		reflect.TypeFor[generator.Plan](),
		reflect.TypeFor[inventory.Inventory](),
		reflect.TypeFor[report](),
		reflect.TypeFor[rollout.Status](),
	} {
		visit(typ)
	}
}

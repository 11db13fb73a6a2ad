package templates_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gresgen/generator"
	"gresgen/internal/testkit/expect"
	"gresgen/templates"
)

// plan describes one node with two GPUs. It is written out, so that these tests
// do not depend on how plans are made.
func plan() *generator.Plan {
	needs := generator.Needs{Gres: "gpu:t4:2,shard:8", Sockets: 2, CoresPerSocket: 4}
	return &generator.Plan{
		GresTypes:      []string{"gpu", "shard"},
		AccountingTRES: []string{"gres/gpu", "gres/shard"},
		Nodes: []generator.Node{
			{NodeName: "gpu1", Needs: needs, CPUs: 16, ThreadsPerCore: 2, RealMemory: 64000},
		},
		Groups: []generator.Group{{
			Needs: needs,
			Lines: []generator.Line{
				{Name: "gpu", Type: "t4", File: "/dev/nvidia0", Cores: "0-3", Links: "-1,2"},
				{Name: "gpu", Type: "t4", File: "/dev/nvidia1", Cores: "4-7", Links: "2,-1"},
				{Name: "shard", Count: "8"},
			},
		}},
	}
}

func renderBuiltin(t *testing.T, name string, plan *generator.Plan) string {
	t.Helper()
	builtin, err := templates.Builtin(name)
	expect.NoError(t, err)
	out, err := builtin.Render(plan)
	expect.NoError(t, err)
	return string(out)
}

func renderOwn(t *testing.T, source string, plan *generator.Plan) (string, error) {
	t.Helper()
	own, err := templates.Parse("own.tmpl", source)
	expect.NoError(t, err)
	out, err := own.Render(plan)
	return string(out), err
}

func withoutComments(file string) string {
	var kept strings.Builder
	for line := range strings.Lines(file) {
		if !strings.HasPrefix(line, "#") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestBuiltinTemplatesWriteSlurmsSyntax(t *testing.T) {
	for name, want := range map[string]string{
		"gres.conf": "AutoDetect=off\n" +
			"Name=gpu Type=t4 File=/dev/nvidia0 Cores=0-3 Links=-1,2\n" +
			"Name=gpu Type=t4 File=/dev/nvidia1 Cores=4-7 Links=2,-1\n" +
			"Name=shard Count=8\n",
		"slurm.conf": "GresTypes=gpu,shard\n" +
			"NodeName=gpu1 CPUs=16 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000 " +
			"Gres=gpu:t4:2,shard:8\n",
		"gres": "gpu:t4:2,shard:8\n",
	} {
		if diff := cmp.Diff(want, withoutComments(renderBuiltin(t, name, plan()))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTheJSONFormatReadsBackAsThePlan(t *testing.T) {
	var got generator.Plan
	expect.NoError(t, json.Unmarshal([]byte(renderBuiltin(t, "json", plan())), &got))
	if diff := cmp.Diff(*plan(), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// A copy runs with sprig's functions, and the built-in template with this package's.
func TestAUsersCopyOfABuiltinTemplateGivesTheSameText(t *testing.T) {
	needsEscapes := plan()
	needsEscapes.Example = `<é> & "x"`
	for _, name := range templates.Names() {
		source, err := templates.Source(name)
		expect.NoError(t, err)
		for _, plan := range []*generator.Plan{plan(), needsEscapes, {}} {
			fromCopy, err := renderOwn(t, source, plan)
			expect.NoError(t, err)
			if diff := cmp.Diff(fromCopy, renderBuiltin(t, name, plan)); diff != "" {
				t.Errorf("%s (-copy +built-in):\n%s", name, diff)
			}
		}
	}
}

func TestAnUnknownNameIsRefusedWithTheChoices(t *testing.T) {
	const want = `"yaml" is not one of gres.conf, slurm.conf, gres, json`
	_, sourceErr := templates.Source("yaml")
	_, builtinErr := templates.Builtin("yaml")
	for _, err := range []error{sourceErr, builtinErr} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAUsersTemplateHasSprigsFunctions(t *testing.T) {
	got, err := renderOwn(t, "{{last .GresTypes | upper}}", plan())
	if err != nil || got != "SHARD" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestASyntaxErrorNamesTheFileAndLine(t *testing.T) {
	_, err := templates.Parse("own.tmpl", "first line\n{{end}}")
	if err == nil || !strings.Contains(err.Error(), "own.tmpl:2") {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownFieldNamesTheLineAndGivesNoOutput(t *testing.T) {
	got, err := renderOwn(t, "first line\n{{.Nope}}", plan())
	if got != "" || err == nil || !strings.Contains(err.Error(), "own.tmpl:2") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyAUsersTemplateIsLimitedTo32MiB(t *testing.T) {
	const limit = 32 << 20
	huge := plan()
	huge.Nodes[0].Gres = strings.Repeat("x", limit+1)
	if got := renderBuiltin(t, "gres", huge); len(got) <= limit {
		t.Errorf("the built-in template gave only %d bytes", len(got))
	}
	_, err := renderOwn(t, "{{range .Nodes}}{{.Gres}}{{end}}", huge)
	if err == nil || !strings.Contains(err.Error(), "exceeds the limit") {
		t.Errorf("a user's template gave %v", err)
	}
}

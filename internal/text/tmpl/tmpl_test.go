package tmpl_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"text/template"

	"gresgen/internal/text/tmpl"
)

func run(t *testing.T, source string, funcs template.FuncMap, maxBytes int) (string, error) {
	t.Helper()
	parsed, err := tmpl.Parse("mine", source, funcs)
	if err != nil {
		t.Fatal(err)
	}
	out, err := tmpl.Run(parsed, map[string]string{"Model": "Tesla T4"}, maxBytes)
	return string(out), err
}

func wantFailure(t *testing.T, out string, err error, words string) {
	t.Helper()
	if out != "" || err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %q, %v; want no output, and an error with %q", out, err, words)
	}
}

func TestBothSetsOfFunctionsCanEditText(t *testing.T) {
	for _, funcs := range []template.FuncMap{tmpl.Funcs(), tmpl.Repeatable()} {
		out, err := run(t, `{{.Model | lower | replace " " "_"}}{{printf ":%02d" (add 1 2)}}`, funcs, 100)
		if err != nil || out != "tesla_t4:03" {
			t.Errorf("got %q, %v", out, err)
		}
	}
}

func TestNoTemplateCanLookUpAHost(t *testing.T) {
	for _, funcs := range []template.FuncMap{tmpl.Funcs(), tmpl.Repeatable()} {
		_, err := tmpl.Parse("mine", "{{getHostByName .Model}}", funcs)
		if err == nil || !strings.Contains(err.Error(), `"getHostByName" not defined`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRepeatableLeavesOutWhatCanDifferBetweenRuns(t *testing.T) {
	for dependency, names := range map[string]string{
		"the clock":          "now ago date durationRound",
		"the time zone":      "toDate mustToDate",
		"the environment":    "env expandenv",
		"random numbers":     "randInt randAlpha randBytes shuffle uuidv4",
		"a random salt":      "bcrypt htpasswd encryptAES",
		"a random key":       "genPrivateKey genCA genSelfSignedCert",
		"the order of a map": "keys values",
	} {
		for name := range strings.FieldsSeq(names) {
			if tmpl.Repeatable()[name] != nil {
				t.Errorf("%s counts as repeatable, but depends on %s", name, dependency)
			}
			if tmpl.Funcs()[name] == nil {
				t.Errorf("%s is missing from the full set", name)
			}
		}
	}
}

func TestAMissingKeyIsAnErrorAndGivesNoOutput(t *testing.T) {
	out, err := run(t, "first line\n{{.Minor}}", nil, 100)
	wantFailure(t, out, err, "mine:2")
	wantFailure(t, out, err, `"Minor"`)
}

func TestOutputMayFillTheLimitButNotExceedIt(t *testing.T) {
	const source = "{{range 5}}ab{{end}}"
	out, err := run(t, source, nil, 10)
	if err != nil || out != "ababababab" {
		t.Errorf("got %q, %v", out, err)
	}
	out, err = run(t, source, nil, 9)
	wantFailure(t, out, err, "mine: the output exceeds the limit of 9 bytes")
}

func TestEndlessOutputIsStopped(t *testing.T) {
	out, err := run(t, "{{range 1000000000000}}x{{end}}", nil, 1000)
	wantFailure(t, out, err, "limit of 1000 bytes")
}

func TestATemplateThatNeverEndsIsReported(t *testing.T) {
	// synctest has a fake clock, so no real time passes.
	synctest.Test(t, func(t *testing.T) {
		release := make(chan string)
		defer close(release)
		funcs := template.FuncMap{"wait": func() string { return <-release }}
		out, err := run(t, "first line\n{{wait}}", funcs, 100)
		wantFailure(t, out, err, "mine: it ran longer than the limit of 20s")
	})
}

package edit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// Each statement has the key Weight= once, and the number is filled in.
var statementForms = []string{
	"NodeName=n%d Weight=7",
	"  nodename = n%d\tWeight=7   Gres=gpu:1 ",
	"NodeName=n%d Weight=7 # a comment with Weight=8",
	"NodeName=n%d \\\n\tWeight=7 \\ # more follows\n  Features=a,b",
	`NodeName=n%d Reason="two words" Weight=7`,
	`NodeName=n%d Reason=no\#comment Weight=7`,
	"NodeName=n%d Weight=7 # caf\xe9",
}

var fillers = []string{"", "", "\n", " \t\n", "# a comment\n", "#NodeName=old Weight=7\n\n"}

// randomFile is a file, as its statements and the text before each.
type randomFile struct {
	gaps, statements []string
	lineEnd          string
}

func newRandomFile(r *rand.Rand, firstNode int) randomFile {
	f := randomFile{lineEnd: []string{"\n", "\r\n"}[r.IntN(2)]}
	withLineEnds := func(text string) string { return strings.ReplaceAll(text, "\n", f.lineEnd) }
	for i := range 2 + r.IntN(6) {
		statement := fmt.Sprintf(statementForms[r.IntN(len(statementForms))], firstNode+i)
		f.gaps = append(f.gaps, withLineEnds(fillers[r.IntN(len(fillers))]))
		f.statements = append(f.statements, withLineEnds(statement+"\n"))
	}
	if r.IntN(3) == 0 {
		last := &f.statements[len(f.statements)-1]
		*last = strings.TrimSuffix(*last, f.lineEnd)
	}
	return f
}

func (f randomFile) String() string {
	var text strings.Builder
	for i, statement := range f.statements {
		text.WriteString(f.gaps[i] + statement)
	}
	return text.String()
}

// onRandomFiles runs a test on a slurm.conf and a file that it includes.
func onRandomFiles(t *testing.T, test func(*rand.Rand, map[string]randomFile, *edit.Editor, *slurm.Conf)) {
	t.Helper()
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		main := newRandomFile(r, 0)
		main.gaps[1] += "Include nodes.conf" + main.lineEnd
		described := map[string]randomFile{"slurm.conf": main, "nodes.conf": newRandomFile(r, 100)}
		files := slurm.Files{}
		for name, file := range described {
			files[name] = file.String()
		}
		conf, err := slurm.ReadConf(files, "slurm.conf", ".", slurm.Newest)
		if err != nil || len(conf.Errors) > 0 {
			t.Fatalf("seed %d: %v %v", seed, err, conf.Errors)
		}
		test(r, described, edit.New(files), conf)
		if t.Failed() {
			t.Fatalf("seed %d: the files were %q", seed, files)
		}
	}
}

func expectContent(t *testing.T, editor *edit.Editor, file, want string) {
	t.Helper()
	if got := editor.Content(file); got != want {
		t.Errorf("%s is\n%q, want\n%q", file, got, want)
	}
}

func TestWithoutEditsEveryByteComesBack(t *testing.T) {
	onRandomFiles(t, func(_ *rand.Rand, files map[string]randomFile, editor *edit.Editor, conf *slurm.Conf) {
		for name, file := range files {
			expectContent(t, editor, name, file.String())
		}
		for _, statement := range conf.Statements {
			editor.Replace(statement, editor.Text(statement).With("Weight", "7"))
		}
		if changed := editor.Changed(); len(changed) > 0 {
			t.Errorf("putting each statement back gives %q", changed)
		}
	})
}

func TestEditsKeepAllOtherBytes(t *testing.T) {
	onRandomFiles(t, func(r *rand.Rand, files map[string]randomFile, editor *edit.Editor, conf *slurm.Conf) {
		seen := map[string]int{}
		for _, statement := range conf.Statements {
			file := files[statement.File]
			want := &file.statements[seen[statement.File]]
			seen[statement.File]++
			// The last statement of a file may lack its line end, which another test is about.
			if !strings.HasSuffix(*want, "\n") {
				continue
			}
			switch r.IntN(6) {
			case 0:
				editor.Replace(statement, editor.Text(statement).With("weight", "1234"))
				*want = strings.Replace(*want, "Weight=7", "Weight=1234", 1)
			case 1:
				editor.Replace(statement)
				*want = ""
			case 2:
				editor.InsertBefore(statement, "A=1")
				*want = "A=1" + file.lineEnd + *want
			}
		}
		for name, file := range files {
			expectContent(t, editor, name, file.String())
		}
	})
}

func TestAddingAndRemovingAKeyLeavesTheOtherPairs(t *testing.T) {
	onRandomFiles(t, func(_ *rand.Rand, _ map[string]randomFile, editor *edit.Editor, conf *slurm.Conf) {
		for _, statement := range conf.Statements {
			text := editor.Text(statement)
			added := slurm.Pair{Key: "Comment", Value: `two words, a # and a \`}
			longer := text.With(added.Key, added.Value)
			if !slices.Equal(longer.Pairs(), append(slices.Clone(statement.Pairs), added)) {
				t.Errorf("%q became %q", text, longer)
			}
			if back := longer.Without(added.Key); back != text {
				t.Errorf("%q came back as %q", text, back)
			}
			isWeight := func(pair slurm.Pair) bool { return pair.Is("Weight") }
			others := slices.DeleteFunc(slices.Clone(statement.Pairs), isWeight)
			if shorter := text.Without("Weight"); !slices.Equal(shorter.Pairs(), others) {
				t.Errorf("%q became %q", text, shorter)
			}
		}
	})
}

func TestAnAppendedLineDoesNotContinueTheLastOne(t *testing.T) {
	for old, want := range map[string]string{
		"":           "B=2\n",
		"A=1":        "A=1\nB=2",
		"A=1 \\\n":   "A=1 \\\n\nB=2\n",
		"A=1 \\":     "A=1 \\\n\nB=2",
		"# note\r\n": "# note\r\nB=2\r\n",
	} {
		editor := edit.New(slurm.Files{"file": old})
		editor.Append("file", "B=2")
		expectContent(t, editor, "file", want)
	}
}

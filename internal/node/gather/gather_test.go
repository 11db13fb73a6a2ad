package gather_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gresgen/internal/node/gather"
	"gresgen/internal/testkit/sitetest"
)

func probe(t *testing.T, host string) string {
	return sitetest.JSON(t, sitetest.Named("cloud-t4", host))
}

// interleaved labels each host's lines, and takes one from each in turn.
func interleaved(t *testing.T, hosts ...string) string {
	var out strings.Builder
	for i := range strings.Count(probe(t, hosts[0]), "\n") {
		for _, host := range hosts {
			fmt.Fprintf(&out, "%s: %s\n", host, strings.Split(probe(t, host), "\n")[i])
		}
	}
	return out.String()
}

// read returns the hosts and the errors in a stream.
func read(stream string) (hosts []string, problems string) {
	for item := range gather.Read([]string{gather.Stdin}, strings.NewReader(stream)) {
		if item.Err != nil {
			problems += item.Err.Error() + "\n"
		} else {
			hosts = append(hosts, item.Inv.Host)
		}
	}
	return hosts, problems
}

func TestAStreamMayHoldSeveralInventories(t *testing.T) {
	inARow := probe(t, "a") + probe(t, "b")
	labelled := interleaved(t, "a", "b")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(labelled)
	if err != nil {
		t.Fatal(err)
	}
	for name, stream := range map[string]string{
		"in a row":             inARow,
		"on one line":          strings.ReplaceAll(inARow, "\n", ""),
		"each with a BOM":      "\ufeff" + probe(t, "a") + "\n\ufeff" + probe(t, "b"),
		"with braces in text":  strings.ReplaceAll(inARow, "Tesla T4", `T4 \" } {{ \\`),
		"labelled":             labelled,
		"labelled with a user": strings.ReplaceAll("\n"+labelled, "\na: ", "\nroot@a: "),
		"labelled with IPv6":   strings.ReplaceAll("\n"+labelled, "\na: ", "\nfd00::1: "),
		"from a terminal":      strings.ReplaceAll(labelled, "\n", "\r\n"),
		"in UTF-16":            utf16,
		"with empty lines":     "a: \n\n" + labelled + "b:\n",
		"half labelled":        interleaved(t, "a") + probe(t, "b"),
	} {
		if hosts, problems := read(stream); !slices.Equal(hosts, []string{"a", "b"}) || problems != "" {
			t.Errorf("%s: got %q and %s", name, hosts, problems)
		}
	}
}

func TestStrayTextIsQuoted(t *testing.T) {
	labelled := interleaved(t, "a", "b")
	for want, stream := range map[string]string{
		`line 1 is not an inventory or a part of one: "Welcome to a"`: "Welcome to a\n" + probe(t, "a"),
		`"b: Authorized use only"`:                                    "b: Authorized use only\n" + labelled,
		`"pdsh@head: c: ssh exited with exit code 255"`: labelled +
			"pdsh@head: c: ssh exited with exit code 255\n",
		`stdin (b): line 2 is not valid JSON: "Broadcast message"`: strings.Replace(labelled,
			"b: {\n", "b: {\nb: Broadcast message\n", 1),
		"stdin (b): it is cut short": strings.TrimSuffix(labelled, "b: }\n"),
		"stdin: it is empty":         "\n",
		"larger than the limit":      "{\n" + strings.Repeat("\"key\": 1,\n", 1<<18),
	} {
		if _, problems := read(stream); !strings.Contains(problems, want) {
			t.Errorf("want %s, got %s", want, problems)
		}
	}
}

func TestALabelIsAnotherNameOfItsHost(t *testing.T) {
	for label, want := range map[string][]string{"a": nil, "a.example.org": nil, "gpu1": {"gpu1"}, "10.0.0.1": nil} {
		stream := label + ": " + strings.ReplaceAll(probe(t, "a"), "\n", "")
		items := slices.Collect(gather.Read([]string{gather.Stdin}, strings.NewReader(stream)))
		if len(items) != 1 || items[0].Err != nil || !slices.Equal(items[0].Inv.Aliases, want) {
			t.Errorf("%s: got %+v", label, items)
		}
	}
}

func TestADirectoryStandsForItsJSONFiles(t *testing.T) {
	dir := t.TempDir()
	if _, _, err := gather.Files([]string{dir}); err == nil {
		t.Error("an empty directory is accepted")
	}
	for _, name := range []string{"b.JSON", "a.json", "._a.json", "a.json~", "notes.txt"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	files, anyDirectory, err := gather.Files([]string{dir, gather.Stdin})
	want := []string{filepath.Join(dir, "a.json"), filepath.Join(dir, "b.JSON"), gather.Stdin}
	if err != nil || !anyDirectory || !slices.Equal(files, want) {
		t.Errorf("got %q, %v, %v", files, anyDirectory, err)
	}
}

// endless repeats a line for ever, with a new number each time.
type endless struct {
	format string
	count  int
}

func (e *endless) Read(buffer []byte) (int, error) {
	e.count++
	return copy(buffer, fmt.Sprintf(e.format, e.count)), nil
}

func TestAnEndlessStreamIsRefused(t *testing.T) {
	for _, format := range []string{"h%d: \n", "h%d: {\n", "h%d: {}\n"} {
		var last gather.Item
		for item := range gather.Read([]string{gather.Stdin}, &endless{format: format}) {
			last = item
		}
		if !errors.Is(last.Err, gather.ErrEndless) {
			t.Errorf("%q: got %v", format, last.Err)
		}
	}
}

func TestAnInventoryIsOfOneHost(t *testing.T) {
	for _, host := range []string{"a,b", "a[1-2]", "a b"} {
		if hosts, problems := read(probe(t, host)); hosts != nil || !strings.Contains(problems, "is of one host") {
			t.Errorf("%s: got %q and %s", host, hosts, problems)
		}
	}
}

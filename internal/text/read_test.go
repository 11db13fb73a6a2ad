package text_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gresgen/internal/text"
)

func TestInputOfExactlyTheLimitIsReadAndOneMoreByteIsRefused(t *testing.T) {
	full := strings.Repeat("x", text.MiB)
	data, err := text.ReadRaw(strings.NewReader(full), text.MiB)
	if err != nil || string(data) != full {
		t.Errorf("at the limit: got %d bytes, %v", len(data), err)
	}
	_, err = text.ReadRaw(strings.NewReader(full+"x"), text.MiB)
	if err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") {
		t.Errorf("over the limit: got %v", err)
	}
}

func TestReadingStopsSoonAfterTheLimit(t *testing.T) {
	input := strings.NewReader(strings.Repeat("x", 3*text.MiB))
	_, err := text.Read(input, text.MiB)
	if err == nil || input.Len() < text.MiB {
		t.Errorf("got %v, with %d bytes unread", err, input.Len())
	}
}

func TestReadConvertsToUTF8AndReadRawChangesNothing(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"UTF-8":                        {saved: "é\r\n", want: "é\r\n"},
		"UTF-8 with a byte-order mark": {saved: "\xef\xbb\xbfé", want: "é"},
		"UTF-16, little-endian":        {saved: "\xff\xfea\x00\xe9\x00", want: "aé"},
		"UTF-16, big-endian":           {saved: "\xfe\xff\x00a\x00\xe9", want: "aé"},
		"Latin-1":                      {saved: "a\xe9b", want: "a\ufffdb"},
	} {
		converted, err := text.Read(strings.NewReader(c.saved), text.MiB)
		if err != nil || string(converted) != c.want {
			t.Errorf("%s: Read gave %q, %v; want %q", name, converted, err, c.want)
		}
		raw, err := text.ReadRaw(strings.NewReader(c.saved), text.MiB)
		if err != nil || string(raw) != c.saved {
			t.Errorf("%s: ReadRaw gave %q, %v", name, raw, err)
		}
	}
}

func TestFromFileUsesTheGivenReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte("\ufeffexpect: 8"), 0o644); err != nil {
		t.Fatal(err)
	}
	data, err := text.FromFile(path, text.MiB, text.Read)
	if err != nil || string(data) != "expect: 8" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestFileErrorsNameThePathOnce(t *testing.T) {
	dir := t.TempDir()
	missing := filepath.Join(dir, "missing")
	for path, reason := range map[string]string{dir: "is a directory", missing: "no such file or directory"} {
		_, err := text.FromFile(path, text.MiB, text.Read)
		want := "cannot read " + path + ": " + reason
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCallersCanRecognizeAMissingFile(t *testing.T) {
	_, err := text.FromFile(filepath.Join(t.TempDir(), "missing"), text.MiB, text.Read)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

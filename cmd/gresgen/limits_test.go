package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"gresgen/internal/testkit/expect"
)

func TestInputPastALimitIsRefusedUnderACap(t *testing.T) {
	const node = "GresTypes=gpu\nNodeName=n Gres=gpu:1\n"
	chain := map[string]string{}
	for i := range 30 {
		chain[fmt.Sprint(i)] = fmt.Sprintf("Include %d\n", i+1)
	}
	diamond := map[string]string{"30": ""}
	for i := 15; i < 30; i++ {
		diamond[fmt.Sprint(i)] = strings.Repeat(fmt.Sprintf("Include %d\n", i+1), 9)
	}
	offline := []string{"check", "--offline", "--slurm-conf", "slurm.conf", "--gres-conf", "in"}
	for name, c := range map[string]struct {
		args  []string
		input string
		files map[string]string
		words string
	}{
		"an endless inventory": {
			args:  []string{"--inventory", "/dev/zero"},
			words: "limit of 1 MiB",
		},
		"an endless config": {
			args:  []string{"--config", "/dev/zero"},
			words: "limit of 4 MiB",
		},
		"an endless template": {
			args:  []string{"--template", "/dev/zero"},
			words: "limit of 1 MiB",
		},
		"an endless slurm.conf": {
			args:  []string{"check", "--slurm-conf", "/dev/zero"},
			words: "limit of 64 MiB",
		},
		"a deep inventory": {
			args:  []string{"--inventory", "in"},
			input: `{"a":` + strings.Repeat("[", 500000),
			words: "max depth",
		},
		"a deep config": {
			args:  []string{"--config", "in"},
			input: "exclude: " + strings.Repeat("[", 500000),
			words: "max depth",
		},
		"a deep template": {
			args:  []string{"--example", "h200", "--template", "in"},
			input: `{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`,
			words: "depth",
		},
		"aliases": {
			args:  []string{"--config", "in"},
			words: "limit of 100000 values",
			input: "type-order: &a [" + strings.Repeat("t,", 2000) + "t]\noverrides:\n" +
				strings.Repeat("- {nodes: n, type-order: *a}\n", 2000),
		},
		"many CPUs": {
			args:  []string{"--inventory", "in"},
			input: `{"version":1,"cpu":{"packages":["0-999999999"]}}`,
			words: "below 16384",
		},
		"a long hostlist": {
			args:  []string{"--node-name", "n[1-9999999999]"},
			words: "limit of 262144 names",
		},
		"a hostlist product": {
			args:  []string{"--config", "in"},
			input: "overrides: [{nodes: 'a[1-999]b[1-999]c[1-999]'}]",
			words: "limit of 262144 names",
		},
		"a range of nodes": {
			args:  offline,
			input: "NodeName=n[0-99999999999999999999] Name=gpu\n",
			words: "in:1: list",
		},
		"a range of files": {
			args:  offline,
			input: "Name=gpu File=/dev/nvidia[0-99999]\n",
			words: "limit of 4096 files",
		},
		"many lists": {
			args:  offline,
			input: strings.Repeat("NodeName=n[1-60000] Name=gpu\n", 4000),
			words: "limit of 2097152 names",
		},
		"many lines": {
			args:  offline,
			input: strings.Repeat("Name=gpu\n", 100000),
			words: "limit of 4096 lines",
		},
		"deep includes": {
			args:  offline,
			input: "Include 0\n",
			files: chain,
			words: "limit of 16 levels",
		},
		"wide includes": {
			args:  offline,
			input: "Include 15\n",
			files: diamond,
			words: "20000 files",
		},
		"endless output": {
			args:  []string{"--example", "h200", "--template", "in"},
			input: `{{range 1000000000000}}{{repeat 9999 "x"}}{{end}}`,
			words: "output exceeds the limit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			write(t, filepath.Join(dir, "in"), c.input)
			write(t, filepath.Join(dir, "slurm.conf"), node)
			for name, content := range c.files {
				write(t, filepath.Join(dir, name), content)
			}
			// 600 MiB of data and 10 seconds of processor time.
			shell(t, `ulimit -d 614400 && ulimit -t 10 && cd `+dir+` && "$@"`, c.args...).refused(t, 2, c.words)
		})
	}
}

func TestFilesAsUsersSaveThemReadLikeCleanOnes(t *testing.T) {
	dir := t.TempDir()
	clean := map[string]string{
		"--inventory": read(t, "../../examples/inventories/interleaved.json"),
		"--config":    "# réglages\ntype-style: short\nexclude:\n  - name:L4\n",
		"--template":  run(t, "templates", "gres.conf").ok(t),
	}
	generate := func(flag, content string) string {
		args := []string{flag, write(t, filepath.Join(dir, "saved"), content)}
		if flag != "--inventory" {
			args = append(args, "--example", "interleaved")
		}
		return strings.TrimSpace(run(t, args...).ok(t))
	}
	for flag, content := range clean {
		wide := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(content)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		saved := []string{
			"\ufeff" + content,
			strings.ReplaceAll(content, "\n", "\r\n"),
			strings.TrimSuffix(content, "\n"),
			string(wide),
			strings.ReplaceAll(content, "é", "\xe9"),
		}
		if flag != "--template" {
			saved = append(saved, "\n\n"+strings.ReplaceAll(strings.ReplaceAll(content, "\n", "  \n\n"), ": ", ":    "))
		}
		want := generate(flag, content)
		for _, variant := range saved {
			expect.Same(t, generate(flag, variant), want)
		}
	}
}

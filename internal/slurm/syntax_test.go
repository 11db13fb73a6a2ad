package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func statements(content string) (all []Statement, rests []string) {
	for s, code := range logicalLines("f", content) {
		var rest string
		s.Pairs, rest = cutPairs(code)
		all, rests = append(all, s), append(rests, rest)
	}
	return all, rests
}

func TestLinesAreReadAsSlurmReadsThem(t *testing.T) {
	for content, want := range map[string]string{
		"A = 1\tb=\"x y\" # caf\xe9\r\n":    `1-1 [{A 1} {b x y}] ""`,
		"\n \nA=1 \\  # why\n B=2":          `3-4 [{A 1} {B 2}] ""`,
		"A=1\\\n2":                          `1-2 [{A 12}] ""`,
		`A=a\#b\\ # c`:                      `1-1 [{A a#b\}] ""`,
		"Type= File=/dev/x":                 `1-1 [{Type File=/dev/x}] ""`,
		"A+=1 B=\"x\"y C=":                  `1-1 [{A 1} {B "x"y}] "C="`,
		"Name=gpu File=/dev/nvidia[0, 1]\n": `1-1 [{Name gpu} {File /dev/nvidia[0,}] "1]"`,
	} {
		all, rests := statements(content)
		if got := fmt.Sprintf(
			"%d-%d %v %q",
			all[0].Line,
			strings.Count(content[:all[0].End-1], "\n")+1,
			all[0].Pairs,
			rests[0],
		); len(all) != 1 ||
			got != want {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}

func TestGresIsReadAsSlurmReadsIt(t *testing.T) {
	for value, want := range map[string]string{
		"gpu:a:1,gpu:b,gpu:a:2":          "gpu:a:3,gpu:b:1 []",
		"gpu,bw:lustre:no_consume:4GB":   "gpu:1,bw:lustre:no_consume:4000000000 []",
		"gpu:a100:4(S:0,2-3),vram:2048m": "gpu:a100:4,vram:2G []",
		"gpu:titan_(pascal):2":           "gpu:titan_:1 [gpu:titan_(pascal):2]",
		"gpu:1g.5gb,gpu:a100:1,mps:100":  "mps:100 [gpu:1g.5gb]",
	} {
		if gres, misread := ParseGres(value); fmt.Sprint(gres, " ", misread) != want {
			t.Errorf("%s: got %s %v, want %s", value, gres, misread, want)
		}
	}
}

func FuzzStatements(f *testing.F) {
	f.Add("NodeName=n[1-2] Name = gpu \\\n File=\"/dev/a b\" Type=a\\#b # c\r\n")
	f.Fuzz(func(t *testing.T, content string) {
		all, _ := statements(content)
		for _, s := range all {
			// Slurm has no way to write a quote inside a value, so none comes back.
			if len(s.Pairs) == 0 ||
				slices.ContainsFunc(s.Pairs, func(p Pair) bool { return strings.ContainsAny(p.Value, "\"\n") }) {
				continue
			}
			written := ""
			for _, pair := range s.Pairs {
				written += pair.Key + "=" + QuoteValue(pair.Value) + " "
			}
			again, rests := statements(written + "\n")
			if len(again) != 1 || rests[0] != "" || !slices.Equal(again[0].Pairs, s.Pairs) {
				t.Fatalf("%q is written as %q, and read as %v", s.Pairs, written, again)
			}
		}
	})
}

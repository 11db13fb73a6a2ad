package hostlist

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestExpandReadsSlurmsForms(t *testing.T) {
	for list, want := range map[string]string{
		"gpu[008-011]":        "gpu008 gpu009 gpu010 gpu011",
		"n[9-10,07],login":    "n9 n10 n07 login",
		"r[1-2]n[1,3]-ib":     "r1n1-ib r1n3-ib r2n1-ib r2n3-ib",
		"r[1-2]c[1-2]n[1-2]":  "r1c1n1 r1c1n2 r2c1n1 r2c1n2 r1c2n1 r1c2n2 r2c2n1 r2c2n2",
		"a,,b a":              "a b a",
		"/dev/nvidia[4,6-7]":  "/dev/nvidia4 /dev/nvidia6 /dev/nvidia7",
		"/dev/nvidia[0-0],x]": "/dev/nvidia0 x]",
	} {
		if got, err := Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, %v", list, got, err)
		}
	}
	for _, list := range []string{"n[1", "n[]", "n[2-1]", "n[a]", "n[1--2]", "n[1,]"} {
		if _, err := Expand(list); err == nil || errors.Is(err, ErrTooLong) {
			t.Errorf("%s: got %v, want it called malformed", list, err)
		}
	}
}

func TestCompressKeepsPadding(t *testing.T) {
	got := Compress(strings.Fields("gpu10 gpu9 gpu001 gpu002 login gpu002 gpu a1 n099 n100"))
	if want := "a1,gpu,gpu[9-10,001-002],login,n[099-100]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func roundTrip(t *testing.T, names []string) {
	t.Helper()
	back, err := Expand(Compress(names))
	if joined, _ := Expand(Join(names, true)); !slices.Equal(joined, names) {
		t.Fatalf("%v was joined to %s", names, Join(names, true))
	}
	want := slices.Compact(slices.Sorted(slices.Values(names)))
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(back)), want) {
		t.Fatalf("%v became %s, and then %v, %v", names, Compress(names), back, err)
	}
}

func TestRandomNamesSurviveCompression(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var names []string
		for range r.IntN(30) {
			prefix := []string{"", "n", "gpu-", "r1n", "r2n"}[r.IntN(5)]
			width := r.IntN(4)
			number := []int{0, 5, 95}[r.IntN(3)] + r.IntN(10)
			suffix := []string{"", "", "", "b"}[r.IntN(4)]
			names = append(names, fmt.Sprintf("%s%0*d%s", prefix, width, number, suffix))
		}
		roundTrip(t, names)
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"gpu[001-003,7],a", "r[1-2]n[8-11]x", "n[0-99999999999]", "a99999999999,a1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if len(names) > MaxNames {
			t.Fatalf("%d names", len(names))
		}
		if err == nil && len(names) < 1000 {
			roundTrip(t, slices.DeleteFunc(names, func(name string) bool { return !ValidName(name) }))
		}
	})
}

func TestAddBesideChangesOnlyThePartThatHasTheNeighbor(t *testing.T) {
	for list, want := range map[string]string{
		"c[1,3],g[1-2],ALL": "c[1,3],g[1-4],ALL",
		"g1,g[3,9]":         "g[1,4],g[3,9]",
		"g[1-4]":            "g[1-4]",
		"g2,set":            "g2,set",
	} {
		if got := AddBeside(list, "g1", []string{"g3", "g4"}); got != want {
			t.Errorf("%s: got %s, want %s", list, got, want)
		}
	}
}

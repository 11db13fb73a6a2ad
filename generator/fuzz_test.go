package generator_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/templates"
)

// staysText checks that Slurm reads from a plan's gres.conf just the plan's lines.
func staysText(t *testing.T, inv *inventory.Inventory, policy generator.Policy) {
	_, _, _ = generator.Survey(inv, policy)
	plan, err := generator.Generate(inv, policy)
	if err != nil {
		return
	}
	layout, _ := templates.Builtin("gres.conf")
	content, err := layout.Render(plan)
	if err != nil {
		t.Fatal(err)
	}
	conf, err := slurm.ReadGresConf(slurm.Files{"f": string(content)}, "f", ".", slurm.LastKnown())
	if err != nil {
		return // A hostlist can be within its own limit, and past the file's.
	}
	group := plan.Groups[0]
	if len(conf.Errors) > 0 || len(conf.Lines) != len(group.Lines)+1 {
		t.Fatalf("%v in:\n%s", conf.Errors, content)
	}
	for i, want := range group.Lines {
		got := conf.Lines[i+1]
		gotValues := []string{got.Name, got.Type, got.FileList, got.Count, got.Flags}
		wantValues := []string{want.Name, want.Type, want.File + want.MultipleFiles, want.Count, want.Flags}
		if !slices.Equal(gotValues, wantValues) {
			t.Fatalf("line %d is read as %+v in:\n%s", i, got, content)
		}
	}
	if gres, misread := slurm.ParseGres(group.Gres); misread != nil || gres.String() != group.Gres {
		t.Fatalf("Gres=%s is read as %s", group.Gres, gres)
	}
}

func example(f *testing.F) *inventory.Inventory {
	inv, err := examples.Load("a100-mig-and-whole")
	if err != nil {
		f.Fatal(err)
	}
	return inv
}

func FuzzSelectorsAndRules(f *testing.F) {
	for _, seed := range []string{
		"name:A100", "17:00.0=4G", "profile:1g.5gb=s{{.Minor}}", "/dev/nvidia2", "vram=memory",
		"GPU-00000000-0000-0000-0000-000000000000", "n[1-2]",
	} {
		f.Add(seed)
	}
	inv := example(f)
	f.Fuzz(func(t *testing.T, value string) {
		for _, option := range policy.Options {
			if change, err := option.Flag(value); err == nil && len(value) < 60 {
				staysText(t, inv, policy.Apply(change).Policy())
			}
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte("type-style: short\nattr: {vram: memory}\nexclude: &a\n  - name: T4\n  - ca:00.0\n" +
		"overrides:\n  - nodes: a100-mig-and-whole,n[1-2]\n    shards: [2]\n    include: *a\n"))
	inv := example(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := policy.Parse("f", data); err == nil {
			if asked, err := file.Resolve(nil, inv.Host); err == nil {
				staysText(t, inv, asked.Policy())
			}
		}
	})
}

func FuzzInventory(f *testing.F) {
	seed, err := os.ReadFile("inventory/testdata/version1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if inv, err := inventory.Read(bytes.NewReader(data)); err == nil {
			for _, model := range []inventory.SocketModel{inventory.SocketPackage, inventory.SocketL3} {
				staysText(t, inv, generator.Policy{
					SkipUnavailable: true, AllowEmpty: true, SocketModel: model, SlurmVersion: 2611,
				})
			}
		}
	})
}

package generator_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/generator/inventory"
)

func loadAs(t *testing.T, name, host string) *inventory.Inventory {
	t.Helper()
	inv, err := examples.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	inv.Host = host
	return inv
}

// parseAll reads each of the texts with one of the package's parsers.
func parseAll[T any](t *testing.T, parse func(string) (T, error), texts ...string) (all []T) {
	t.Helper()
	for _, text := range texts {
		parsed, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, parsed)
	}
	return all
}

func planOf(t *testing.T, inv *inventory.Inventory, policy generator.Policy) *generator.Plan {
	t.Helper()
	plan, err := generator.Generate(inv, policy)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestThePolicyDecidesGres(t *testing.T) {
	// The node has two 12 GiB TITAN X, which are older than Volta, and then a 32 GiB V100.
	selectors := func(texts ...string) []generator.Selector { return parseAll(t, generator.ParseSelector, texts...) }
	shares := func(texts ...string) []generator.ShareRule { return parseAll(t, generator.ParseShareRule, texts...) }
	for want, policy := range map[string]generator.Policy{
		"gpu:titan:2,gpu:v100:1": {},
		"gpu:v100:1,gpu:titan:2": {TypeOrder: []string{"v100"}},
		"gpu:v100:1,excluded:2":  {Exclude: selectors("name:TITAN")},
		"gpu:v100:1":             {Omit: selectors("name:TITAN")},
		"gpu:titan:1,nic:2":      {Exclude: selectors("all"), Include: selectors("04:00.0"), Fence: "nic"},

		"gpu:titan:2,gpu:v100:1,mps:100":                    {MPS: shares("100")},
		"gpu:titan:2,gpu:v100:1,shard:titan:6,shard:v100:8": {Shards: shares("4G")},
		"gpu:titan:2,gpu:v100:1,shard:9":                    {Shards: shares("2", "name:V100=5"), UntypedShares: true},
		"gpu:titan:2,gpu:v100:1,vram:no_consume:12G":        {Attrs: parseAll(t, generator.ParseAttr, "vram=memory")},
	} {
		policy.Types = parseAll(t, generator.ParseTypeRule, "all=titan", "name:V100=v100")
		if got := planOf(t, loadAs(t, "pascal-and-volta", "n1"), policy).Nodes[0].Gres; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEfficiencyCoresCountOnlyWhereSlurmCountsThem(t *testing.T) {
	inv := loadAs(t, "pascal-and-volta", "n1")
	inv.CPU.Efficiency = parseAll(t, inventory.ParseCPUSet, "8-9,18-19,28-29,38-39")[0]
	for _, c := range []struct {
		policy            generator.Policy
		cores, parameters string
	}{
		{generator.Policy{}, "8-15", ""},
		{generator.Policy{AllowECores: true}, "10-19", "allow_ecores"},
		{generator.Policy{SlurmVersion: 2205}, "10-19", ""},
	} {
		group := planOf(t, inv, c.policy).Groups[0]
		if group.Lines[2].Cores != c.cores || group.SlurmdParameters != c.parameters {
			t.Errorf("%+v gives %s and %q", c.policy, group.Lines[2], group.SlurmdParameters)
		}
	}
}

func TestALostGPUStopsThePlanUnlessThePolicyCoversIt(t *testing.T) {
	inv := loadAs(t, "cloud-t4", "n1")
	inv.Faults = []inventory.Fault{{Kind: inventory.FaultLost, PCI: "0000:3b:00.0", File: "/dev/nvidia1"}}
	_, err := generator.Generate(inv, generator.Policy{})
	if _, isHardware := errors.AsType[*generator.HardwareError](err); !isHardware {
		t.Errorf("got %v", err)
	}
	for want, policy := range map[string]generator.Policy{
		"gpu:tesla_t4:1":            {SkipUnavailable: true},
		"gpu:tesla_t4:1,excluded:1": {Exclude: parseAll(t, generator.ParseSelector, "3b:00.0")},
	} {
		if got := planOf(t, inv, policy).Nodes[0].Gres; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func merge(t *testing.T, nodes []*inventory.Inventory) *generator.Plan {
	t.Helper()
	var fleet generator.Fleet
	for _, inv := range nodes {
		if _, err := fleet.Add(inv.Host, inv, generator.Policy{}); err != nil {
			t.Fatal(err)
		}
	}
	plan, err := fleet.Plan()
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestAFleetsPlanDoesNotDependOnTheOrderOfItsNodes(t *testing.T) {
	var nodes []*inventory.Inventory
	for _, name := range examples.Names() {
		nodes = append(nodes, loadAs(t, name, name+"-a1"), loadAs(t, name, name+"-a2"))
	}
	want := merge(t, nodes)
	if len(want.Groups) != len(examples.Names()) {
		t.Errorf("%d kinds of node make %d groups", len(examples.Names()), len(want.Groups))
	}
	r := rand.New(rand.NewPCG(1, 0))
	for range 10 {
		r.Shuffle(len(nodes), func(i, k int) { nodes[i], nodes[k] = nodes[k], nodes[i] })
		if got := merge(t, nodes); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func TestANodeWithFewerGPUsThanIdenticalOnesGetsAWarning(t *testing.T) {
	short := loadAs(t, "pascal-and-volta", "n3")
	short.GPUs = short.GPUs[1:]
	plan := merge(t, []*inventory.Inventory{loadAs(t, "pascal-and-volta", "n1"), short})
	isWarned := slices.ContainsFunc(plan.Notices, func(notice generator.Notice) bool {
		return strings.HasPrefix(notice.Text, "n3: has 2 GPUs, fewer than the 3 of n1")
	})
	if !isWarned {
		t.Errorf("the notices are %v", plan.Notices)
	}
}

func TestKeepNVMLWarnsOfAGPUWhoseFirstMIGIndexIsFree(t *testing.T) {
	inv, err := examples.Load("a100-mig")
	if err != nil {
		t.Fatal(err)
	}
	inv.GPUs[0].Slices = inv.GPUs[0].Slices[1:]
	plan, err := generator.Generate(inv, generator.Policy{KeepNVML: true})
	if err != nil {
		t.Fatal(err)
	}
	if said := fmt.Sprint(plan.Notices); !strings.Contains(said, "no MIG device with index 0") {
		t.Errorf("got %s, want a warning of the gap", said)
	}
}

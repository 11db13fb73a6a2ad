package impact_test

import (
	"cmp"
	"strings"
	"testing"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/sitetest"
)

// Every case is about n1, a simulated node with four GPUs.
const (
	settings = "SelectType=select/cons_tres\nTaskPlugin=task/cgroup\nGresTypes=gpu,shard,excluded\n"
	allGPUs  = "Name=gpu File=/dev/nvidia[0-3]\n"
)

// files is one side of a change. Keys go on n1's line, and more goes after it.
type files struct {
	gres, keys, more, gresConf string
	// isAbsent leaves n1's line out.
	isAbsent bool
}

func (f files) load(t *testing.T, topology string) *slurm.Site {
	t.Helper()
	nodeLine := "NodeName=n1 " + topology + " Gres=" + cmp.Or(f.gres, "gpu:4") + " " + f.keys + "\n"
	if f.isAbsent {
		nodeLine = ""
	}
	site, err := slurm.Load(slurm.Files{
		"slurm.conf":  settings + nodeLine + f.more,
		"gres.conf":   cmp.Or(f.gresConf, allGPUs),
		"cgroup.conf": "ConstrainDevices=yes\n",
	}, "slurm.conf", "", slurm.Newest)
	if err != nil {
		t.Fatal(err)
	}
	return site
}

func TestAChangeHasAnEffectOnlyWhereItChangesThatThing(t *testing.T) {
	const (
		stable  = "Name=gpu File=/dev/gresgen/gpu[0-3]\n"
		sharded = "gpu:4,shard:6"
		priced  = "PartitionName=p Nodes=n1 TRESBillingWeights=GRES/gpu:a=1\n"
		nodeSet = "NodeSet=big Feature=big\nPartitionName=p Nodes=big\n"
		fenced  = "Name=excluded File=/dev/nvidia9\n"
	)
	typed := func(first, others string) files {
		return files{
			gres: "gpu:" + first + ":1,gpu:" + others + ":3",
			gresConf: "Name=gpu Type=" + first + " File=/dev/nvidia0\n" +
				"Name=gpu Type=" + others + " File=/dev/nvidia[1-3]\n",
			more: priced,
		}
	}
	shares := func(first, others string) files {
		return files{gres: sharded, gresConf: allGPUs + "Name=shard Count=" + first + " File=/dev/nvidia0\n" +
			"Name=shard Count=" + others + " File=/dev/nvidia1\n"}
	}
	linked := func(firstRow, secondRow string) files {
		return files{gresConf: "Name=gpu File=/dev/nvidia0 Cores=0-7 Links=" + firstRow +
			"\nName=gpu File=/dev/nvidia1 Cores=0-7 Links=" + secondRow +
			"\nName=gpu File=/dev/nvidia2 Cores=8-15 Links=0,0,-1,0\n" +
			"Name=gpu File=/dev/nvidia3 Cores=8-15 Links=0,0,0,-1\n"}
	}
	absent := files{isAbsent: true}
	onFirst := files{gres: sharded, gresConf: allGPUs + "Name=shard Count=6 File=/dev/nvidia0\n"}
	unlinked := files{gresConf: "Name=gpu File=/dev/nvidia[0-1] Cores=0-7\nName=gpu File=/dev/nvidia[2-3] Cores=8-15\n"}
	reminder := slurm.Reminder{Kind: slurm.Exclude, PCI: "0000:ff:00.0"}.CommentFor("n1") + "\n"
	withFence := files{gres: "gpu:4,excluded:1", gresConf: allGPUs + fenced}
	otherNode := func(gres, line string) files {
		return files{more: "NodeName=n2 Gres=" + gres + "\n", gresConf: "NodeName=n1 " + allGPUs + "NodeName=n2 " + line}
	}
	for name, c := range map[string]struct {
		before, after files
		kind          impact.Kind
		// says is a part of the effect, or "" if there must be none of the kind.
		says string
	}{
		"a new node":                 {absent, files{}, impact.NodeAdded, "new"},
		"a node that is never there": {absent, absent, impact.NodeAdded, ""},
		"a new node on stable names": {
			files{isAbsent: true, gresConf: stable}, files{gresConf: stable}, impact.NeedsLinks, "link",
		},
		"an old node on stable names": {
			files{gresConf: stable}, files{gresConf: stable}, impact.NeedsLinks, "",
		},

		"keys that only say the default": {
			files{keys: "State=unknown NodeHostname=n1"}, files{}, impact.KeysLost, "",
		},
		"a key with the node's name": {
			files{keys: "NodeAddr=n1"}, files{}, impact.KeysLost, "NodeAddr=n1",
		},
		"another host": {files{keys: "NodeHostname=h"}, files{}, impact.KeysLost, "NodeHostname=h"},

		"the first GPU is renamed": {
			typed("x", "a"), typed("y", "a"), impact.TypeRenamed, "x becomes y",
		},
		"a new type has no price": {
			typed("x", "a"), typed("y", "a"), impact.TypeUnpriced, "no price for y",
		},
		"an old type has no price": {typed("x", "a"), typed("x", "a"), impact.TypeUnpriced, ""},
		"shares move":              {shares("4", "2"), shares("2", "4"), impact.SharesMoved, "other devices"},
		"a line for no shares":     {shares("6", "0"), onFirst, impact.SharesMoved, ""},
		"links are added": {
			files{}, linked("-1,2,0,0", "2,-1,0,0"), impact.PlacementGained, "Links= is added",
		},
		"no links are added": {
			unlinked, linked("-1,0,0,0", "0,-1,0,0"), impact.PlacementGained, "",
		},
		"a fence is gone": {withFence, files{}, impact.FenceDropped, "every job can open it"},
		"a fence stays":   {withFence, withFence, impact.FenceDropped, ""},
		"a fence is remembered": {
			withFence, files{gresConf: allGPUs + reminder}, impact.FenceDropped, "",
		},
		"a feature leads in": {
			files{more: nodeSet}, files{keys: "Features=big", more: nodeSet}, impact.PartitionJoined, "partition p",
		},
		"a feature does not lead out": {
			files{more: nodeSet}, files{keys: "Features=big", more: nodeSet}, impact.PartitionLeft, "",
		},
		"a feature does not lead in": {
			files{keys: "Features=big", more: nodeSet}, files{more: nodeSet}, impact.PartitionJoined, "",
		},

		"an error that stays": {files{gres: "gpu:5"}, files{gres: "gpu:5"}, impact.OldError, "5"},
		"another node breaks": {
			otherNode("gpu:4", allGPUs), otherNode("gpu:4", "Name=gpu File=/dev/nvidia0\n"), impact.NewRefusal, "4",
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := sitetest.Named("quad", "n1")
			found := impact.Compare(impact.Change{
				Before:   c.before.load(t, node.Topology()),
				After:    c.after.load(t, node.Topology()),
				Subjects: []impact.Subject{{Target: slurm.Target{Name: "n1", Inv: sitetest.Inventory(t, node)}}},
			})
			var said string
			for _, effect := range found.Of(c.kind) {
				said += effect.What + " " + effect.Old + "\n"
			}
			if !strings.Contains(said, c.says) || c.says == "" && said != "" {
				t.Errorf("got %q, want %q", said, c.says)
			}
		})
	}
}

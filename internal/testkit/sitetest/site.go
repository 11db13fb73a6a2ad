package sitetest

import (
	"testing"

	"gresgen/internal/slurm"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
)

// Settings are those of slurm.conf under which jobs are confined to their GPUs.
const Settings = "SelectType=select/cons_tres\nTaskPlugin=task/cgroup\nGresTypes=gpu,shard,excluded\n"

// Site reads a site from memory. Lines follow Settings in its slurm.conf.
func Site(t testing.TB, version slurm.Version, lines, gresConf string) *slurm.Site {
	t.Helper()
	files := slurm.Files{
		"/s/slurm.conf":  Settings + lines,
		"/s/gres.conf":   gresConf,
		"/s/cgroup.conf": "ConstrainDevices=yes\n",
	}
	site, err := slurm.Load(files, "/s/slurm.conf", "", version)
	expect.NoError(t, err)
	return site
}

// NodeLine returns the line of a simulated node, with its true counts.
func NodeLine(node *sim.Node, gres string) string {
	return "NodeName=" + node.Host + " " + node.Topology() + " Gres=" + gres + "\n"
}

// Target returns a simulated node with its inventory.
func Target(t testing.TB, node *sim.Node) slurm.Target {
	t.Helper()
	return slurm.Target{Name: node.Host, Inv: Inventory(t, node)}
}

// Model returns what Slurm makes of a site that has only one node.
func Model(t testing.TB, version slurm.Version, node *sim.Node, gres, gresConf string) *slurm.Node {
	t.Helper()
	return Site(t, version, NodeLine(node, gres), gresConf).Resolve(Target(t, node))
}

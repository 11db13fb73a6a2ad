package verify

import (
	"strings"
	"testing"
	"time"

	"gresgen/internal/slurm/control"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

func TestWhatARestartOfTheControllerWouldChange(t *testing.T) {
	const slurmConf = "NodeName=n1 Gres=gpu:2 Features=ib Weight=3\nPartitionName=DEFAULT MaxTime=1-0\nPartitionName=p Nodes=n1 AllowAccounts=b,a\n"
	type cluster struct {
		nodes      map[string]control.Node
		node       *control.Node
		partitions []control.Partition
	}
	for want, change := range map[string]func(*cluster){
		"":                        func(*cluster) {},
		"has Gres=gpu:4":          func(c *cluster) { c.node.Gres = "gpu:4(S:0-1)" },
		"has Features=ib,slow":    func(c *cluster) { c.node.Features = []string{"ib", "slow"} },
		"has Weight=9":            func(c *cluster) { c.node.Weight = 9 },
		"has Partitions=,":        func(c *cluster) { c.node.Partitions = nil },
		"no longer in slurm.conf": func(c *cluster) { c.nodes["n2"] = control.Node{Name: "n2"} },
		"has State=DOWN":          func(c *cluster) { c.partitions[0].Fields["State"] = "DOWN" },
		"has MaxTime=30:00":       func(c *cluster) { c.partitions[0].Fields["MaxTime"] = "30:00" },
		"removed with its jobs":   func(c *cluster) { c.partitions = append(c.partitions, control.Partition{Name: "q"}) },
		"p is only in slurm.conf": func(c *cluster) { c.partitions = nil },
	} {
		fields := control.Fields{"State": "UP", "MaxTime": "1-00:00:00", "AllowAccounts": "a,b", "MaxNodes": "UNLIMITED", "Hidden": "NO"}
		c := cluster{nodes: map[string]control.Node{}, partitions: []control.Partition{{Name: "p", Fields: fields}}}
		c.node = &control.Node{Name: "n1", Gres: "gpu:2", Features: []string{"ib"}, Weight: 3, Partitions: []string{"p"}, StartedAt: time.Unix(1, 0)}
		change(&c)
		c.nodes["n1"] = *c.node
		var found []string
		for hazard := range RestartHazards(sitetest.Site(t, 2411, slurmConf, ""), c.nodes, c.partitions).All() {
			found = append(found, hazard.What)
		}
		expect.Equal(t, "whether there is a hazard for "+want, found != nil, want != "")
		expect.Contains(t, strings.Join(found, "\n"), want)
	}
}

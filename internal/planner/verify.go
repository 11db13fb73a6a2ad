package planner

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
)

// verifier puts a node's lines through check, whatever format was asked for.
type verifier struct {
	// verdicts has the result for each kind of node that was seen.
	verdicts map[nodeKind]error
}

// nodeKind is a digest of all that a verdict depends on. A digest keeps memory
// low in a fleet in which every node differs.
type nodeKind [sha256.Size]byte

func (v *verifier) verify(plan *generator.Plan, inv *inventory.Inventory, policy generator.Policy) error {
	version := cmp.Or(slurm.Version(policy.SlurmVersion), slurm.Newest)
	files := filesOf(plan)
	kind, err := kindOf(files, inv, version, plan.Groups[0].StableNames)
	if err != nil {
		return err
	}
	verdict, known := v.verdicts[kind]
	if !known {
		verdict = judge(files, inv, version)
		if v.verdicts == nil {
			v.verdicts = map[nodeKind]error{}
		}
		v.verdicts[kind] = verdict
	}
	return verdict
}

// anyName stands for the node's name, which no verdict depends on.
const anyName = "node"

// filesOf writes a site that has only the plan's one node.
func filesOf(plan *generator.Plan) slurm.Files {
	group := plan.Groups[0]
	gresConf := []byte("AutoDetect=" + group.AutoDetect + "\n")
	for _, line := range group.Lines {
		gresConf = append(gresConf, line.String()+"\n"...)
	}
	node := plan.Nodes[0]
	slurmConf := fmt.Sprintf("NodeName=%s %s Gres=%s\n", anyName, CountsOf(node), slurm.QuoteValue(node.Gres))
	gres, _ := slurm.ParseGres(node.Gres)
	slurmConf += "GresTypes=" + slurm.QuoteValue(gres.NameList()) + "\n"
	slurmConf += "SlurmdParameters=" + slurm.QuoteValue(node.SlurmdParameters) + "\n"
	return slurm.Files{"gres.conf": string(gresConf), "slurm.conf": slurmConf, "cgroup.conf": ""}
}

func kindOf(files slurm.Files, inv *inventory.Inventory, version slurm.Version, stableNames bool) (nodeKind, error) {
	// What differs between identical nodes, and is not in their lines, is left out.
	hardware := inventory.Inventory{CPU: inv.CPU, GPUs: slices.Clone(inv.GPUs), Faults: inv.Faults}
	for i := range hardware.GPUs {
		gpu := &hardware.GPUs[i]
		gpu.UUID = ""
		gpu.Slices = slices.Clone(gpu.Slices)
		for k, slice := range gpu.Slices {
			gpu.Slices[k].UUID = ""
			if stableNames {
				gpu.Slices[k] = inventory.Slice{Profile: slice.Profile, MemoryMiB: slice.MemoryMiB}
			}
		}
		if stableNames {
			gpu.Minor = 0
			gpu.File = ""
		}
	}
	digest := sha256.New()
	fmt.Fprintln(digest, version, files["slurm.conf"], files["gres.conf"])
	err := json.NewEncoder(digest).Encode(&hardware)
	return nodeKind(digest.Sum(nil)), err
}

func judge(files slurm.Files, inv *inventory.Inventory, version slurm.Version) error {
	site, err := slurm.Load(files, "slurm.conf", "", version)
	if err != nil {
		return err
	}
	var problems []error
	for _, unreadable := range site.SyntaxErrors() {
		problems = append(problems, errors.New("Slurm could not read the result: "+unreadable.Problem))
	}
	for _, f := range check.Errors(site, slurm.Target{Name: anyName, Inv: inv}) {
		const problem = "the result would be wrong: %s [%s]; look at your flags and config file"
		problems = append(problems, fmt.Errorf(problem, f.Message, f.Rule))
	}
	return errors.Join(problems...)
}

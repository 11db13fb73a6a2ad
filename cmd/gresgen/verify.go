package main

import (
	"cmp"
	"errors"
	"fmt"

	"gresgen/generator"
	"gresgen/generator/inventory"
	"gresgen/internal/check"
	"gresgen/internal/slurm"
	"gresgen/templates"
)

// verifier puts a node's gres.conf and node line through check, whatever format
// was asked for, so that nothing leaves that the model of Slurm finds wrong.
type verifier struct{ gresConf, slurmConf *templates.Template }

func newVerifier() (verifier, error) {
	gresConf, err1 := templates.Builtin("gres.conf")
	slurmConf, err2 := templates.Builtin("slurm.conf")
	return verifier{gresConf, slurmConf}, cmp.Or(err1, err2)
}

func (v verifier) verify(plan *generator.Plan, inv *inventory.Inventory, version slurm.Version) error {
	gresConf, err1 := v.gresConf.Render(plan)
	slurmConf, err2 := v.slurmConf.Render(plan)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	node, settings := plan.Nodes[0], "SelectType=select/cons_tres\n"
	if node.SlurmdParameters != "" {
		settings += "SlurmdParameters=" + node.SlurmdParameters + "\n"
	}
	files := slurm.Files{"gres.conf": string(gresConf), "slurm.conf": settings + string(slurmConf), "cgroup.conf": ""}
	site, err := slurm.Load(files, "slurm.conf", "", cmp.Or(version, slurm.Newest))
	if err != nil {
		return err
	}
	var problems []error
	for _, f := range check.Run(site, []check.Target{{Name: node.Hosts[0], Def: site.Conf.Def(node.Hosts[0]), Inv: inv}}) {
		if f.Severity == check.Error {
			problems = append(problems, fmt.Errorf("the result would be wrong: %s [%s]; look at --type and the rest of the policy", f.Message, f.Rule))
		}
	}
	return errors.Join(problems...)
}

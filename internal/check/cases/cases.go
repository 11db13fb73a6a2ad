// Package cases holds the configurations on which check's rules are tested, both by themselves and against
// real Slurm. Each file has the cases of the rules in the Go file of the same name. Only tests import it.
package cases

import "embed"

// Files are the cases, in the form of sim.Case.
//
//go:embed *.json
var Files embed.FS

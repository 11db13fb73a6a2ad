package rollout

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/aymanbagabas/go-udiff"

	"gresgen/internal/change/impact"
	"gresgen/internal/slurm/control"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

//go:embed sh
var parts embed.FS

const orderOfParts = `{{template "head.sh.tmpl" .}}
{{template "basics.sh"}}
{{template "files.sh"}}
{{template "steps.sh"}}
{{template "renames.sh"}}
{{template "main.sh"}}`

// scriptTemplate is parsed on demand, so that no other command pays for it at start.
func scriptTemplate() *template.Template {
	script := template.New("script").Funcs(template.FuncMap{"word": text.ShellWord})
	script = template.Must(script.Parse(orderOfParts))
	return template.Must(script.ParseFS(parts, "sh/*"))
}

// scriptData is what differs between scripts. Nodes are hostlists.
type scriptData struct {
	SlurmConf, Reservation                                string
	Held, Restarted, WithCopies, WithOwnGresConf, Backups string
	AssociationLimits, QOSLimits                          string
	// Forward and Back are commands. Each of Hosts is a node and its host.
	Forward, Back, Hosts []string
	Renames              []impact.Effect
	Files                []scriptFile
}

type scriptFile struct{ Path, Kind, OldSum, NewSum, Patch string }

// Script returns the steps and the patch as a POSIX shell script.
func (r Rollout) Script() ([]byte, error) {
	conf := r.impact.After.Conf
	slurmConf, err := filepath.Abs(conf.Path)
	if err != nil {
		return nil, err
	}
	data := scriptData{
		SlurmConf:         slurmConf,
		Reservation:       r.reservation,
		Held:              r.held.String(),
		Restarted:         r.restarted.String(),
		WithOwnGresConf:   hostlist.Compress(slices.Collect(maps.Keys(r.impact.HasOwnGresConf))),
		Backups:           hostlist.Compress(r.backups()),
		AssociationLimits: strings.Join(control.AssociationLimits, ","),
		QOSLimits:         strings.Join(control.QOSLimits, ","),
		Forward:           r.calls(r.steps),
		Back:              r.calls(r.stepsBack()),
		Renames:           r.impact.Of(impact.TypeRenamed),
	}
	if !isConfigless(r.impact.After) {
		data.WithCopies = hostlist.Compress(conf.Nodes)
	}
	for _, node := range conf.Nodes {
		if host := conf.HostOf(node); host != node {
			data.Hosts = append(data.Hosts, node+" "+host)
		}
	}
	for _, path := range r.files {
		file, err := r.scriptFile(path)
		if err != nil {
			return nil, err
		}
		data.Files = append(data.Files, file)
	}
	var script strings.Builder
	err = scriptTemplate().Execute(&script, data)
	return []byte(script.String()), err
}

func (r Rollout) scriptFile(path string) (file scriptFile, err error) {
	old, existed := r.impact.Before.Files[path]
	fresh := r.impact.After.Files[path]
	// Each line of a patch starts with a mark, so none can end the here-document.
	file = scriptFile{
		Kind:   "slurm",
		OldSum: "missing",
		NewSum: checksum(fresh),
		Patch:  udiff.Unified("old", "new", old, fresh),
	}
	if existed {
		file.OldSum = checksum(old)
	}
	if r.isGresFile(path) {
		file.Kind = "gres"
	}
	file.Path, err = filepath.Abs(path)
	return file, err
}

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (r Rollout) calls(steps []step) []string {
	look := "step 'look at the cluster and at each copy of the files' look_first " + text.ShellWord(
		r.restarted.String(),
	)
	calls := []string{look}
	for _, s := range steps {
		call := "step " + text.ShellWord(actions[s.action].title) + " " + actions[s.action].function
		if actions[s.action].takesNodes {
			call += " " + text.ShellWord(s.nodes.String())
		}
		if s.action == forgetTypes {
			call += " " + text.ShellWord(ForgetTypes(r.impact.After, "$unit"))
		}
		calls = append(calls, call)
	}
	return calls
}

// Package plan has what a roll-out script holds: a request, and the change that an admin has reviewed.
package plan

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/generator/inventory"
	"gresgen/internal/change/impact"
	"gresgen/internal/policy"
	"gresgen/internal/slurm"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Version is that of the stored format.
const Version = 1

// MaxSize limits a plan with its patch, in bytes.
const MaxSize = 512 * text.MiB

// Request is what an admin has asked for. Each wave asks for it again.
type Request struct {
	// IsMigration says that the command was migrate, and not sync.
	IsMigration bool          `json:"is_migration,omitempty"`
	Policy      policy.Source `json:"policy"`
	Like        string        `json:"like,omitempty"`
	Force       bool          `json:"force,omitempty"`
	// Run is the command that changes each node's hardware, if there is one. It need not be UTF-8.
	Run []byte `json:"run,omitempty"`
}

// Plan is one roll-out. Its paths are absolute.
type Plan struct {
	Request
	Summary string `json:"summary"`
	// MadeAt is set under Run, so that the same command next month is another roll-out.
	MadeAt    time.Time `json:"made_at,omitzero"`
	SlurmConf string    `json:"slurm_conf"`
	// GresConf is empty for the file beside slurm.conf.
	GresConf     string        `json:"gres_conf,omitempty"`
	SlurmVersion slurm.Version `json:"slurm_version"`
	// Old has all of the site's files, and New those that change. Under Run, none is known to.
	Old map[string][]byte `json:"old"`
	New map[string][]byte `json:"new,omitempty"`

	Groups []Group `json:"groups"`
	// Renames gives the new name of each type that gets one.
	Renames map[string]string `json:"renames,omitempty"`
	// Samples has the inventory of one node of each kind. They show a wave what the site's types mean.
	Samples map[string]*inventory.Inventory `json:"samples,omitempty"`

	// ID is the same for equal plans, and Stored is the plan as text.
	ID     string `json:"-"`
	Stored string `json:"-"`
	// Nodes gives each node's group.
	Nodes map[string]*Group `json:"-"`
}

// Group is nodes that have the same hardware, and get the same change.
type Group struct {
	Nodes string `json:"nodes"`
	impact.Restart
	IsNew bool `json:"is_new,omitempty"`
	// Hardware is what Describe gave for them. It is empty where one inventory stood for
	// several nodes, which then get the reviewed lines as they are.
	Hardware string `json:"hardware,omitempty"`
	// Changes are those that ChangesOf gave.
	Changes []string `json:"changes,omitempty"`
}

const label = "gresgen plan "

// seal returns the plan as it will be read, with its ID and its text.
func (p *Plan) seal() (*Plan, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	if err := cmp.Or(json.NewEncoder(compressor).Encode(p), compressor.Close()); err != nil {
		return nil, err
	}
	return Parse(label + strconv.Itoa(Version) + " " + base64.StdEncoding.EncodeToString(packed.Bytes()))
}

// Parse reads a plan's text, which is one line.
func Parse(stored string) (*Plan, error) {
	rest, isPlan := strings.CutPrefix(strings.TrimSpace(stored), label)
	number, encoded, _ := strings.Cut(rest, " ")
	version, err := strconv.Atoi(number)
	switch {
	case !isPlan || err != nil || version < 1:
		return nil, errors.New("there is no plan in it, or it is cut short")
	case version > Version:
		return nil, fmt.Errorf("its plan has version %d, and this gresgen reads only up to %d; upgrade gresgen", version, Version)
	}
	p := &Plan{Stored: strings.TrimSpace(stored), Nodes: map[string]*Group{}}
	if err := p.unpack(encoded); err != nil {
		return nil, fmt.Errorf("its plan is damaged: %w", err)
	}
	return p, nil
}

func (p *Plan) unpack(encoded string) error {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err != nil {
		return err
	}
	data, err := text.ReadRaw(unpacked, MaxSize)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, p); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	p.ID = fmt.Sprintf("%x", sum[:4])
	for i := range p.Groups {
		names, err := hostlist.Names(p.Groups[i].Nodes)
		if err != nil {
			return err
		}
		for _, name := range names {
			p.Nodes[name] = &p.Groups[i]
		}
	}
	return nil
}

// Names returns the plan's nodes, sorted.
func (p *Plan) Names() []string { return hostlist.Sorted(slices.Collect(maps.Keys(p.Nodes))) }

// Runs reports whether the roll-out runs a command on the nodes.
func (p *Plan) Runs() bool { return len(p.Run) > 0 }

// Files returns the site's files as they were before the change, or as they are with it.
func (p *Plan) Files(isChanged bool) slurm.Files {
	files := slurm.Files{}
	for path, content := range p.Old {
		files[path] = string(content)
	}
	if isChanged {
		for path, content := range p.New {
			files[path] = string(content)
		}
	}
	return files
}

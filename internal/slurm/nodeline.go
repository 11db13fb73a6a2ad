package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// Defaults is what NodeName=DEFAULT lines have set, by key as NodeKeyName gives it.
type Defaults map[string]Setting

// NodeKeyName returns one spelling for all the ways to write a node line's key.
func NodeKeyName(key string) string {
	key = strings.ToLower(key)
	if key == "feature" {
		return "features"
	}
	return key
}

// NodeDef is what a node line says, with NodeName=DEFAULT applied and the
// missing counts worked out as Slurm does.
type NodeDef struct {
	Statement
	Names []string
	// Defaults are those in force on the line. They are shared, and must not be changed.
	Defaults Defaults

	// Gres is the text of Gres=, and Offers is what Slurm reads in it.
	Gres   Setting
	Offers Gres

	CPUs, Sockets, CoresPerSocket, ThreadsPerCore int
	RealMemory, RestrictedCoresPerGPU             int
	Parameters, State                             string
}

// Get returns a key's setting, from the line itself or from its defaults.
func (d *NodeDef) Get(key string) (Setting, bool) {
	spellings := []string{key}
	if strings.EqualFold(key, "Features") {
		spellings = []string{"Feature", "Features"}
	}
	if pair, found := d.Find(spellings...); found {
		return Setting{Pos: d.Pos, Value: pair.Value}, true
	}
	if len(d.Defaults) == 0 {
		return Setting{}, false
	}
	setting, found := d.Defaults[NodeKeyName(key)]
	return setting, found
}

// Text returns a key's value as Get finds it, or "".
func (d *NodeDef) Text(key string) string {
	setting, _ := d.Get(key)
	return setting.Value
}

// Counts returns the line's sockets, cores and threads as keys.
func (d *NodeDef) Counts() string {
	return fmt.Sprintf("CPUs=%d Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d",
		d.CPUs, d.Sockets, d.CoresPerSocket, d.ThreadsPerCore)
}

// IsCloud reports whether the controller reads the node's gres.conf lines itself.
func (d *NodeDef) IsCloud() bool { return strings.EqualFold(d.State, "cloud") }

// ListKeys are the keys that can give each node of a line its own value.
var ListKeys = []string{"NodeName", "NodeHostname", "NodeAddr", "BcastAddr", "Port"}

// ExpandList returns the values in one of the ListKeys.
func ExpandList(key, value string) []string {
	// Slurm reads Port=6001-6004 as if it had brackets.
	if strings.EqualFold(key, "Port") && !strings.Contains(value, "[") {
		value = "[" + value + "]"
	}
	values, err := hostlist.Expand(value)
	if err != nil {
		return []string{value}
	}
	return values
}

// KeysByNode returns, for each of the line's nodes in order, every key that
// applies to it, with its own value from each list.
func (d *NodeDef) KeysByNode() []map[string]string {
	shared := map[string]string{}
	for key, setting := range d.Defaults {
		shared[key] = setting.Value
	}
	for _, pair := range d.Pairs {
		shared[NodeKeyName(pair.Key)] = pair.Value
	}
	all := make([]map[string]string, len(d.Names))
	for i := range all {
		all[i] = maps.Clone(shared)
	}
	for _, key := range ListKeys {
		setting, given := d.Get(key)
		if !given {
			continue
		}
		values := ExpandList(key, setting.Value)
		for i := 0; i < len(all) && len(values) > 0; i++ {
			all[i][NodeKeyName(key)] = values[min(i, len(values)-1)]
		}
	}
	return all
}

func (c *Conf) addNodes(r *reader, statement Statement) error {
	checkNodeKeys(r, statement)
	list := statement.Pairs[0].Value
	if strings.EqualFold(list, "DEFAULT") {
		defaults := Defaults{}
		maps.Copy(defaults, c.defaults)
		for _, pair := range statement.Pairs[1:] {
			defaults[NodeKeyName(pair.Key)] = Setting{Pos: statement.Pos, Value: pair.Value}
		}
		c.defaults = defaults
		return nil
	}

	def := &NodeDef{Statement: statement, Defaults: c.defaults}
	def.readKeys(r)
	names, err := r.expand(list)
	hostnames := names
	if own, given := def.Get("NodeHostname"); given && err == nil {
		hostnames, err = r.expand(own.Value)
	}
	if errors.Is(err, hostlist.ErrTooLong) {
		return err
	}
	if err != nil {
		r.fail(statement.Pos, err.Error(), "write it like gpu[01-16]")
		return nil
	}
	def.Names = names
	c.Defs = append(c.Defs, def)

	var repeated []string
	for i, name := range names {
		if c.byName[name] != nil {
			repeated = append(repeated, name)
			continue
		}
		c.byName[name] = def
		c.Nodes = append(c.Nodes, name)
		if i < len(hostnames) {
			c.addHostname(hostnames[i], name)
		}
	}
	if len(repeated) > 0 {
		first := c.byName[repeated[0]].Pos
		r.fail(statement.Pos, hostlist.Compress(repeated)+" is already defined at "+first.String(),
			"keep one node line for each node")
	}
	return nil
}

func (c *Conf) addHostname(hostname, node string) {
	if short, _, isFull := strings.Cut(hostname, "."); isFull {
		hostname = short + "."
	}
	if c.byHostname[hostname] == "" {
		c.byHostname[hostname] = node
	}
}

func checkNodeKeys(r *reader, statement Statement) {
	for _, pair := range statement.Pairs[1:] {
		word, exists := NodeKey.Find(pair.Key)
		switch {
		case !exists && !r.version.MayKnowMoreWords():
			r.fail(statement.Pos, pair.Key+"= is not a key of a node line",
				"did you mean "+text.Nearest(pair.Key, NodeKey.Names(r.version))+"=?")
		case exists && word.TooNewFor(r.version):
			r.fail(statement.Pos, pair.Key+"= is unknown before Slurm "+word.Added.String(), "remove it")
		}
	}
}

// readKeys fills in the fields as Slurm's _parse_nodename does.
func (d *NodeDef) readKeys(r *reader) {
	gres, _ := d.Get("Gres")
	d.Gres = cmp.Or(gres, Setting{Pos: d.Pos})
	d.Offers, _ = ParseGres(d.Gres.Value)
	d.Parameters = d.Text("Parameters")
	d.State = d.Text("State")
	d.RealMemory = d.number(r, "RealMemory")
	if d.Text("RestrictedCoresPerGPU") != "0" {
		d.RestrictedCoresPerGPU = d.number(r, "RestrictedCoresPerGPU")
	}

	d.CPUs = cmp.Or(d.number(r, "CPUs"), d.number(r, "Procs"))
	d.Sockets = d.number(r, "Sockets")
	d.CoresPerSocket = max(d.number(r, "CoresPerSocket"), 1)
	d.ThreadsPerCore = max(d.number(r, "ThreadsPerCore"), 1)
	boards := max(d.number(r, "Boards"), 1)
	socketsPerBoard := d.number(r, "SocketsPerBoard")
	cpusPerSocket := d.CoresPerSocket * d.ThreadsPerCore
	switch {
	case socketsPerBoard > 0:
		d.Sockets = boards * socketsPerBoard
	case d.Sockets > 0:
	case d.CPUs > 0 && d.CPUs%cpusPerSocket == 0:
		d.Sockets = d.CPUs / cpusPerSocket
	default:
		d.Sockets = boards
	}
	if d.Sockets*d.CoresPerSocket >= 1<<16 {
		r.fail(d.Pos, "the node has more than 65535 cores", "give the counts that `slurmd -C` prints")
		d.Sockets = 1
		d.CoresPerSocket = 1
	}
	// CPUs= may count sockets or cores. Slurm replaces any other value with the number of threads.
	if d.CPUs != d.Sockets && d.CPUs != d.Sockets*d.CoresPerSocket {
		d.CPUs = d.Sockets * cpusPerSocket
	}
}

// number returns a count that is at least 1, or 0 if the key is not given.
func (d *NodeDef) number(r *reader, key string) int {
	setting, given := d.Get(key)
	if !given {
		return 0
	}
	digits := setting.Value
	bits := 16
	unit := uint64(1)
	if key == "RealMemory" {
		bits = 50
		if number, inKilo := strings.CutSuffix(strings.ToLower(digits), "k"); inKilo {
			digits = number
			unit = 1024
		}
	}
	n, err := strconv.ParseUint(digits, 0, bits)
	if err != nil {
		r.fail(setting.Pos, key+"="+text.Quote(setting.Value)+" is not a number in range", "write a plain number")
		return 1
	}
	return int(max(n*unit, 1))
}

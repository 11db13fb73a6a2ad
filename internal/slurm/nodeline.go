package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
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

	Counts
	RealMemory, RestrictedCoresPerGPU int
	Parameters, State                 string

	// lists is keyed as NodeKeyName gives it.
	lists map[string][]string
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

// Counts is the CPUs of a node line.
type Counts struct{ CPUs, Sockets, CoresPerSocket, ThreadsPerCore int }

// String returns the counts as keys.
func (c Counts) String() string {
	return fmt.Sprintf("CPUs=%d Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d",
		c.CPUs, c.Sockets, c.CoresPerSocket, c.ThreadsPerCore)
}

// IsHardwareKey reports whether a key of a node line says what hardware the node has.
func IsHardwareKey(key string) bool {
	return Pair{Key: key}.Is("CPUs", "Procs", "Boards", "SocketsPerBoard", "Sockets", "CoresPerSocket",
		"ThreadsPerCore", "RealMemory", "Gres")
}

// Features returns the items of Features=.
func (d *NodeDef) Features() []string { return Items(d.Text("Features")) }

// Items returns the items of a list with commas.
func Items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// IsCloud reports whether the controller reads the node's gres.conf lines itself.
func (d *NodeDef) IsCloud() bool { return strings.EqualFold(d.State, "cloud") }

var memoryPercent = text.LazyRegexp(`(?i)node_reg_mem_percent=([0-9.]*)`)

// LeastMemoryPercent is how much of RealMemory= a node must have: see validate_node_specs.
func (n *Node) LeastMemoryPercent() float64 {
	if match := memoryPercent().FindStringSubmatch(n.Site.Conf.Get("SlurmctldParameters").Value); match != nil {
		percent, _ := strconv.ParseFloat(match[1], 64)
		return percent
	}
	if n.Def.IsCloud() {
		return 90
	}
	return 100
}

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

// KeysOf returns every key that applies to a node, with its own value from each list. It is nil for an unknown node.
func (c *Conf) KeysOf(node string) map[string]string {
	def := c.byName[node]
	if def == nil {
		return nil
	}
	keys := make(map[string]string, len(def.Defaults)+len(def.Pairs))
	for key, setting := range def.Defaults {
		keys[key] = setting.Value
	}
	for _, pair := range def.Pairs {
		keys[NodeKeyName(pair.Key)] = pair.Value
	}
	for key, values := range def.lists {
		keys[key] = values[min(c.positions[node], len(values)-1)]
	}
	keys["nodename"] = node
	return keys
}

// readLists keeps the values of the keys, besides NodeName=, that give each node its own.
func (d *NodeDef) readLists() {
	for _, key := range ListKeys[1:] {
		if d.Text(key) == "" {
			continue
		}
		values := ExpandList(key, d.Text(key))
		if len(values) == 0 {
			continue
		}
		if d.lists == nil {
			d.lists = map[string][]string{}
		}
		d.lists[NodeKeyName(key)] = values
	}
}

// HostOf returns the host that a node runs on.
func (c *Conf) HostOf(node string) string {
	if def := c.byName[node]; def != nil && def.lists["nodehostname"] != nil {
		return c.KeysOf(node)["nodehostname"]
	}
	return node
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
	def.readLists()
	c.Defs = append(c.Defs, def)

	var repeated []string
	for i, name := range names {
		if c.byName[name] != nil {
			repeated = append(repeated, name)
			continue
		}
		c.byName[name] = def
		c.positions[name] = i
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
				howToFixKey(pair.Key, NodeKey.Names(r.version)))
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

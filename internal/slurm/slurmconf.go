package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gresgen/internal/text"
)

// Conf is a slurm.conf or cgroup.conf with the files that it includes.
type Conf struct {
	Reading
	Path string
	// Statements are all of the statements, in the order in which Slurm reads them.
	Statements []Statement
	// Defs are the node lines, and Nodes are their names, both in that order.
	Defs  []*NodeDef
	Nodes []string

	settings map[string]Setting
	byName   map[string]*NodeDef
	// positions has each node's place on its line.
	positions map[string]int
	// byHostname is keyed by host name, with a full one cut after its first dot.
	byHostname map[string]string
	// defaults is what NodeName=DEFAULT has set so far.
	defaults Defaults

	partitionsOnce sync.Once
	partitions     []Partition
}

// Setting is a value and where it is set.
type Setting struct {
	Pos
	Value string
}

// Has reports whether the value contains word, in any letter case, which is how
// Slurm reads its lists of parameters.
func (s Setting) Has(word string) bool {
	return s.Value != "" && strings.Contains(strings.ToLower(s.Value), strings.ToLower(word))
}

// Bool reads the value as yes or no, in any of Slurm's spellings.
func (s Setting) Bool() (yes, valid bool) {
	value := strings.ToLower(s.Value)
	yes = slices.Contains([]string{"yes", "up", "true", "1"}, value)
	no := slices.Contains([]string{"no", "down", "false", "0"}, value)
	return yes, yes || no
}

// Get returns a top-level setting. An unset one is empty and points at the file.
func (c *Conf) Get(key string) Setting {
	return cmp.Or(c.settings[strings.ToLower(key)], Setting{Pos: Pos{File: c.Path}})
}

// StatementWith returns the last statement that has a key, which need not be its first.
func (c *Conf) StatementWith(key string) (Statement, bool) {
	for _, statement := range slices.Backward(c.Statements) {
		if _, found := statement.Find(key); found {
			return statement, true
		}
	}
	return Statement{}, false
}

// Def returns the definition of the node with this name, or nil.
func (c *Conf) Def(name string) *NodeDef { return c.byName[name] }

// NodeOfHost returns the node that slurmd would be on the host with this short
// name and these aliases. If there is none, it returns the host's name.
func (c *Conf) NodeOfHost(host string, aliases ...string) string {
	// slurmd also tries the host's full name, then its aliases, and last of all "localhost".
	for _, name := range slices.Concat([]string{host}, aliases) {
		if c.byHostname[name] == "" && c.byName[name] != nil {
			return name
		}
		if node := cmp.Or(c.byHostname[name], c.byHostname[name+"."]); node != "" {
			return node
		}
	}
	return cmp.Or(c.byHostname["localhost"], host)
}

// ReadConf reads the slurm.conf, or the part of one, at path.
func ReadConf(files Files, path, dir string, version Version) (*Conf, error) {
	return readConf(&reader{files: files, dir: dir, version: version}, path)
}

func readConf(r *reader, path string) (*Conf, error) {
	conf := &Conf{
		Path:       path,
		settings:   map[string]Setting{},
		byName:     map[string]*NodeDef{},
		positions:  map[string]int{},
		byHostname: map[string]string{},
	}
	var lastRecord Pair
	r.handle = func(statement Statement) error {
		conf.Statements = append(conf.Statements, statement)
		first := statement.Pairs[0]
		if first.Is(recordKeys...) {
			lastRecord = first
		}
		if first.Is("NodeName") {
			if err := conf.addNodes(r, statement); err != nil {
				return fmt.Errorf("%s: %w", statement.Pos, err)
			}
			return nil
		}
		if first.Is("ClusterName") {
			r.cluster = first.Value
		}
		conf.settings[strings.ToLower(first.Key)] = Setting{Pos: statement.Pos, Value: first.Value}
		checkSetting(r, statement, lastRecord)
		return nil
	}
	err := r.walk(path)
	conf.Reading = r.Reading
	return conf, err
}

// gresSettings are the top-level keys that decide what becomes of a node's GRES.
var gresSettings = []string{
	"GresTypes", "SlurmdParameters", "SelectType", "TaskPlugin", "TaskProlog", "ConstrainDevices",
}

// checkSetting finds typing errors in gresSettings. slurm.conf's other keys are
// not judged, since each release adds some.
func checkSetting(r *reader, statement Statement, lastRecord Pair) {
	first := statement.Pairs[0]
	_, isBool := Setting{Value: first.Value}.Bool()
	stray, isWrapped := strayKeyOf(statement)
	switch {
	case isWrapped:
		record := "NodeName="
		if lastRecord.Is("PartitionName") && !stray.Is("Gres") {
			record = "PartitionName="
		}
		r.fail(statement.Pos, stray.Key+"= is a key of a "+record+" line, and cannot be on another",
			"join the line to its "+record+" line, or end that one with a backslash")
	case first.Is("Name") || first.Is(gresSettings...) && len(statement.Pairs) > 1:
		r.fail(statement.Pos, "a line that starts with "+first.Key+"= cannot have these keys",
			"write one setting on each line, and Gres= on the NodeName= line")
	case first.Is("ConstrainDevices") && !isBool:
		r.fail(statement.Pos, "ConstrainDevices="+text.Quote(first.Value)+" is neither yes nor no", "write yes")
	case statement.IsPartitionLine():
		for _, pair := range statement.Pairs[1:] {
			checkSpelling(r, statement.Pos, pair, partitionKeys)
		}
	default:
		checkSpelling(r, statement.Pos, first, settingKeys)
	}
}

var (
	// recordKeys take the rest of their line as keys of their own.
	recordKeys = []string{"NodeName", "PartitionName", "NodeSet", "DownNodes", "FrontendName"}
	// onlyPartitionKeys are no settings of the whole cluster.
	onlyPartitionKeys = strings.Fields(`AllocNodes AllowAccounts AllowGroups AllowQos Alternate Default DefaultTime DenyAccounts
		DenyQos ExclusiveTopo ExclusiveUser GraceTime Hidden LLN MaxCPUsPerNode MaxCPUsPerSocket MaxNodes MaxTime MinNodes Nodes
		OverSubscribe PowerDownOnIdle Priority PriorityJobFactor PriorityTier QOS ReqResv RootOnly Shared TRESBillingWeights`)
)

// strayKeyOf finds a key that has lost its node or partition, as when a line was wrapped without a backslash.
func strayKeyOf(statement Statement) (Pair, bool) {
	for _, pair := range statement.Pairs {
		if pair.Is(recordKeys...) {
			break
		}
		_, isOfNodes := NodeKey.Find(pair.Key)
		// SuspendTime= is also a setting of the whole cluster.
		if isOfNodes && !pair.Is("SuspendTime") || pair.Is(onlyPartitionKeys...) {
			return pair, true
		}
	}
	return Pair{}, false
}

// The keys that GPUs depend on. DefMemPerCPU is there since it is so close to one of them.
var (
	partitionKeys = []string{"TRESBillingWeights", "DefCpuPerGPU", "DefMemPerGPU", "DefMemPerCPU"}
	settingKeys   = slices.Concat(gresSettings, partitionKeys[1:], []string{
		"AccountingStorageTRES", "AccountingStorageType", "PriorityWeightTRES", "SelectTypeParameters", "GpuFreqDef",
	})
)

func checkSpelling(r *reader, at Pos, pair Pair, keys []string) {
	if pair.Is(keys...) {
		return
	}
	// No real key is within one letter in eight: HashPlugin is two from TaskPlugin.
	meant := text.Nearest(pair.Key, keys)
	if text.Distance(pair.Key, meant) <= len(meant)/8 || sortedLetters(pair.Key) == sortedLetters(meant) {
		r.fail(at, pair.Key+"= is not a key", "did you mean "+meant+"=?")
	}
}

// sortedLetters is the same for two words that differ only by swapped letters.
func sortedLetters(word string) string {
	letters := []byte(strings.ToLower(word))
	slices.Sort(letters)
	return string(letters)
}

// Controllers returns the hosts that may run slurmctld, with the primary first.
func (c *Conf) Controllers() (hosts []string) {
	var backups []string
	for _, statement := range c.Statements {
		first := statement.Pairs[0]
		for item := range strings.SplitSeq(first.Value, ",") {
			// An address may follow the name, in parentheses.
			host, _, _ := strings.Cut(item, "(")
			if first.Is("SlurmctldHost", "ControlMachine") {
				hosts = append(hosts, host)
			} else if first.Is("BackupController") {
				backups = append(backups, host)
			}
		}
	}
	return append(hosts, backups...)
}

// PrimaryHosts returns the hosts on which slurmctld is the primary. Several share one line where other software moves it.
func (c *Conf) PrimaryHosts() (hosts []string) {
	for _, statement := range c.Statements {
		if first := statement.Pairs[0]; first.Is("SlurmctldHost", "ControlMachine") {
			names, _, _ := strings.Cut(first.Value, "(")
			return strings.Split(names, ",")
		}
	}
	return nil
}

// IsController reports whether slurmctld may run on a host with any of these names.
func (c *Conf) IsController(names ...string) bool {
	return slices.ContainsFunc(c.Controllers(), func(controller string) bool {
		short, _, _ := strings.Cut(controller, ".")
		return short == "localhost" || slices.Contains(names, controller) || slices.Contains(names, short)
	})
}

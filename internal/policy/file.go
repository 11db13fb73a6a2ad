package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// DefaultPath is the config file that is read, if it exists, when none is named.
const DefaultPath = "/etc/gresgen/config.yaml"

// The limits on a config file. Aliases count as often as they are used.
const (
	MaxSize   = 4 * text.MiB
	maxValues = 100_000
	maxNames  = 1 << 20
)

// File is a parsed config file. The zero value sets nothing.
type File struct {
	changes   []Change
	overrides []override
	// byNode gives the overrides that name each node, in order.
	byNode map[string][]int
}

type override struct {
	origin  string
	changes []Change
}

type parser struct {
	path string
	// values and names count towards maxValues and maxNames.
	values, names int
	file          File
}

// Parse reads the text of a config file. Path names it in messages.
func Parse(path string, data []byte) (*File, error) {
	p := parser{path: path, file: File{byNode: map[string][]int{}}}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	seenDocument := false
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return &p.file, nil
		}
		if err != nil {
			reason := strings.TrimPrefix(err.Error(), "yaml: ")
			return nil, fmt.Errorf("%s is not valid YAML, or is cut short: %s; %s", path, reason, syntaxHint(data))
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if seenDocument {
			return nil, p.errorAt(root, "a second YAML document starts here; remove the --- before it")
		}
		seenDocument = true
		p.file.changes, err = p.settings(root, "overrides", p.addOverrides)
		if err != nil {
			return nil, err
		}
	}
}

// syntaxHint guesses why data is not valid YAML.
func syntaxHint(data []byte) string {
	switch {
	case bytes.Contains(data, []byte("\n\t")):
		return "indent with spaces, not tabs"
	case bytes.Contains(data, []byte("\u00a0")):
		return "replace its non-breaking spaces, which come with text copied from a web page"
	}
	return `a value that starts with {{ or contains ": " needs quotes`
}

func (p *parser) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", p.path, node.Line) }

func (p *parser) errorAt(node *yaml.Node, message string) error {
	return errors.New(p.at(node) + ": " + message)
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// settings reads a mapping of options. The mapping may also have extraKey, whose
// value is passed to readExtra.
func (p *parser) settings(mapping *yaml.Node, extraKey string, readExtra func(*yaml.Node) error) ([]Change, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, p.errorAt(mapping,
			"this is not a gresgen config; write one `key: value` per line, such as `type-style: short`")
	}
	var changes []Change
	lineOf := map[string]int{}
	for key, value := range pairs(mapping) {
		if line, repeated := lineOf[key.Value]; repeated {
			const problem = "%s is already set on line %d; give it once, with a list if it has several values"
			return nil, p.errorAt(key, fmt.Sprintf(problem, key.Value, line))
		}
		lineOf[key.Value] = key.Line

		option, isOption := Find(key.Value)
		if !isOption && key.Value != extraKey {
			return nil, p.errorAt(key, unknownKey(key.Value, extraKey, mapping))
		}
		if isNull(value) {
			return nil, p.errorAt(key, key.Value+" has no value; give one, or remove the key")
		}
		if !isOption {
			if err := readExtra(value); err != nil {
				return nil, err
			}
			continue
		}
		more, err := p.optionChanges(option, value)
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

// pairs yields the keys and values of a mapping, which yaml stores alternately.
func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], followAlias(mapping.Content[i+1])) {
				return
			}
		}
	}
}

// optionChanges returns a change for each of an option's values.
func (p *parser) optionChanges(option Option, values *yaml.Node) ([]Change, error) {
	var changes []Change
	err := p.eachValue(option, values, func(node *yaml.Node, value string) error {
		origin := p.at(node) + ": " + option.Name + ": " + quoteIfNeeded(value)
		change, err := option.Parse(value, origin)
		if err != nil {
			return err
		}
		changes = append(changes, change)
		return nil
	})
	return changes, err
}

func unknownKey(key, extraKey string, mapping *yaml.Node) string {
	// An inventory is valid YAML too, and its first key is "version".
	for _, other := range mapping.Content {
		if other.Value == "gpus" && key == "version" {
			return "this is an inventory, not a config; pass it with --inventory"
		}
	}
	names := []string{extraKey}
	for _, option := range Options {
		names = append(names, option.Name)
	}
	if extraKey == "nodes" && strings.HasPrefix(key, "host") {
		// "hosts" means "nodes", although other keys are spelled more like it.
		names = []string{extraKey}
	}
	return fmt.Sprintf("unknown key %s; did you mean %s?", text.Quote(key), text.Nearest(key, names))
}

// eachValue visits an option's values as they would be written after its flag.
// A list option accepts one value, a list, or pairs: `vram: memory` is vram=memory.
func (p *parser) eachValue(option Option, node *yaml.Node, visit func(*yaml.Node, string) error) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && option.List {
		items = node.Content
	}
	for _, item := range items {
		item = followAlias(item)
		p.values += 1 + len(item.Content)
		if p.values > maxValues {
			return p.errorAt(item, fmt.Sprintf("the file exceeds the limit of %d values", maxValues))
		}
		var err error
		switch {
		case item.Kind == yaml.ScalarNode:
			err = visit(item, item.Value)
		case item.Kind == yaml.MappingNode && option.List:
			err = p.eachPair(option, item, visit)
		case option.List:
			err = p.errorAt(item, option.Name+" must be a flat list of "+option.Arg)
		default:
			err = p.errorAt(item, option.Name+" must be a single value")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var selectorKinds = []string{"name", "profile", "type"}

func (p *parser) eachPair(option Option, mapping *yaml.Node, visit func(*yaml.Node, string) error) error {
	for key, value := range pairs(mapping) {
		key = followAlias(key)
		if key.Kind != yaml.ScalarNode || value.Kind != yaml.ScalarNode {
			return p.errorAt(key,
				option.Name+" must be a flat list of "+option.Arg+"; a template that starts with {{ needs quotes")
		}
		// YAML reads "name: T4" as a pair, but the user means the selector name:T4.
		isSelector := strings.Contains(option.Arg, "SELECTOR") && slices.Contains(selectorKinds, key.Value)
		separator := "="
		if isSelector {
			separator = ":"
		}
		if err := visit(key, key.Value+separator+value.Value); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) addOverrides(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		return p.errorAt(list, "overrides must be a list of entries that start like `- nodes: gpu[01-16]`")
	}
	for _, entry := range list.Content {
		entry = followAlias(entry)
		hasNodes := false
		changes, err := p.settings(entry, "nodes", func(nodes *yaml.Node) error {
			hasNodes = true
			return p.eachValue(Option{Name: "nodes", Arg: "hostlists", List: true}, nodes, p.addNodes)
		})
		if err != nil {
			return err
		}
		if !hasNodes {
			return p.errorAt(entry, "the override has no `nodes:`; give it a hostlist such as gpu[01-16]")
		}
		p.file.overrides = append(p.file.overrides, override{origin: p.at(entry), changes: changes})
	}
	return nil
}

// addNodes records that the override being read is for the nodes in list.
func (p *parser) addNodes(node *yaml.Node, list string) error {
	names, err := hostlist.Expand(list)
	if err != nil {
		return p.errorAt(node, "nodes: "+err.Error())
	}
	p.names += len(names)
	if p.names > maxNames {
		return p.errorAt(node, fmt.Sprintf("the overrides exceed the limit of %d node names", maxNames))
	}
	for _, name := range names {
		if !hostlist.ValidName(name) {
			const problem = "nodes: %s is not a node name; write a hostlist such as gpu[01-16], without wildcards"
			return p.errorAt(node, fmt.Sprintf(problem, text.Quote(name)))
		}
		p.file.byNode[name] = append(p.file.byNode[name], len(p.file.overrides))
	}
	return nil
}

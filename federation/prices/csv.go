package prices

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"hansa/internal/config"
)

// MaxRows is how many prices a table may have.
const MaxRows = 20_000

var (
	columns = []string{"cloud", "region", "item", "kind", "from_tb", "price", "unit", "as_of"}
	clouds  = []string{"aws", "gcp", "openstack", "hadoop", "directory"}
)

// CSV returns the table as Parse reads it. No cell can start a formula, as Parse admits none.
func (t Table) CSV() []byte {
	var text bytes.Buffer
	w := csv.NewWriter(&text)
	_ = w.Write(columns) // to memory
	for _, r := range t {
		var from, price string
		if r.Item == Egress {
			from = strconv.FormatFloat(r.FromTB, 'f', -1, 64)
		}
		if r.Price != nil {
			price = strconv.FormatFloat(*r.Price, 'f', -1, 64)
		}
		_ = w.Write([]string{r.Cloud, r.Region, string(r.Item), r.Kind, from, price, units[r.Item], r.AsOf})
	}
	w.Flush()
	return text.Bytes()
}

// Parse reads a table as a spreadsheet saves it: with commas, semicolons or tabs, columns in any
// order and case, and anything above the row of titles.
func Parse(file []byte) (Table, error) {
	if len(file) > config.MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", config.MaxSize>>20)
	}
	text, err := config.Text(file)
	if err != nil {
		return nil, err
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for _, separator := range ",;\t|" {
		s := sheet{Reader: csv.NewReader(strings.NewReader(text))}
		s.Comma, s.FieldsPerRecord, s.LazyQuotes, s.TrimLeadingSpace = separator, -1, true, separator != '\t'
		if s.findTitles() {
			return s.rows()
		}
	}
	return nil, errors.New("no row has the titles cloud, region, item and price; `hansa prices export` writes a table to start from")
}

type sheet struct {
	*csv.Reader
	titles []string
}

func titlesOf(cells []string) (titles []string) {
	for _, cell := range cells {
		titles = append(titles, strings.Join(strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return !unicode.IsLetter(r) }), "_"))
	}
	return titles
}

func (s *sheet) findTitles() bool {
	for {
		cells, err := s.Read()
		if err != nil {
			return false
		}
		s.titles = titlesOf(cells)
		if !slices.ContainsFunc([]string{"cloud", "region", "item", "price"}, func(title string) bool { return !slices.Contains(s.titles, title) }) {
			return true
		}
	}
}

func (s *sheet) rows() (Table, error) {
	for i, title := range s.titles {
		if slices.Contains(columns, title) && slices.Index(s.titles, title) != i {
			return nil, fmt.Errorf("two columns are called %s; remove one", title)
		}
	}
	type tier struct {
		Key
		from float64
	}
	table, lines := Table{}, map[tier]int{}
	for {
		cells, err := s.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if strings.TrimSpace(strings.Join(cells, "")) == "" || strings.HasPrefix(cells[0], "#") || slices.Equal(titlesOf(cells), s.titles) {
			continue
		}
		line, _ := s.FieldPos(0)
		r, err := s.row(cells)
		if earlier := lines[tier{r.Key, r.FromTB}]; err == nil && earlier > 0 {
			err = fmt.Errorf("line %d prices the same thing; remove one", earlier)
		} else if len(table) == MaxRows {
			err = fmt.Errorf("a table has at most %d rows", MaxRows)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		table, lines[tier{r.Key, r.FromTB}] = append(table, r), line
	}
	for _, r := range table {
		if lines[tier{r.Key, 0}] == 0 {
			return nil, fmt.Errorf("line %d: these tiers have none with a from_tb of 0", lines[tier{r.Key, r.FromTB}])
		}
	}
	return table, nil
}

var (
	nameForm = regexp.MustCompile(`^(\*?|[a-z0-9]|[a-z0-9][a-z0-9._-]*[a-z0-9*])$`)
	dateForm = regexp.MustCompile(`^([\pL\pN][\pL\pN\pZ,./:+-]*)?$`)
)

func (s *sheet) row(cells []string) (r Row, err error) {
	if len(cells) > len(s.titles) && strings.TrimSpace(strings.Join(cells[len(s.titles):], "")) != "" {
		return r, errors.New("it has more cells than there are titles; put a number with a comma in quotes")
	}
	cell := func(title string) string {
		if i := slices.Index(s.titles, title); i >= 0 && i < len(cells) {
			return strings.TrimSpace(cells[i])
		}
		return ""
	}
	name := func(title string) string {
		text := strings.ToLower(cell(title))
		if !nameForm.MatchString(text) {
			err = fmt.Errorf("%s: %q should be a name, or the start of one and *", title, cell(title))
		}
		return text
	}
	r = Row{Key: Key{name("cloud"), cmp.Or(name("region"), "*"), Item(name("item")), name("kind")}, AsOf: cell("as_of")}
	unit, needsKind := units[r.Item], slices.Contains([]Item{Transfer, Retrieval, Machine, EMR, Dataproc, Sustained}, r.Item)
	switch {
	case err != nil:
		return r, err
	case !slices.Contains(clouds, r.Cloud):
		return r, fmt.Errorf("cloud: %q is not one of %s", r.Cloud, strings.Join(clouds, ", "))
	case unit == "":
		return r, fmt.Errorf("item: %q is not one of %v", r.Item, slices.Sorted(maps.Keys(units)))
	case needsKind && r.Kind == "":
		return r, fmt.Errorf("kind: %s needs one, or *", r.Item)
	case !needsKind && r.Kind != "":
		return r, fmt.Errorf("kind: %s has none", r.Item)
	case cell("unit") != "" && !strings.EqualFold(cell("unit"), unit):
		return r, fmt.Errorf("unit: %s is priced in %s, not %q", r.Item, unit, cell("unit"))
	case !dateForm.MatchString(r.AsOf):
		return r, fmt.Errorf("as_of: %q is not a date", r.AsOf)
	}
	if text := cell("from_tb"); text != "" {
		if r.FromTB, err = s.number(text); err != nil {
			return r, fmt.Errorf("from_tb: %w", err)
		} else if r.FromTB > 0 && r.Item != Egress {
			return r, errors.New("from_tb: only egress has tiers")
		}
	}
	if text := cell("price"); text != "" {
		if r.Item == Sustained {
			text = strings.TrimSuffix(text, "%")
		}
		price, err := s.number(strings.NewReplacer("US$", "", "$", "", "USD", "").Replace(text))
		if err != nil {
			return r, fmt.Errorf("price: %w", err)
		} else if r.Item == Sustained && price > 100 {
			return r, errors.New("price: a discount is at most 100%")
		}
		r.Price = &price
	}
	return r, nil
}

var (
	numberForm  = regexp.MustCompile(`^\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?$`)
	groupedForm = regexp.MustCompile(`^[1-9]\d{0,2}([.,])\d{3}$`)
)

// number takes either decimal mark, unless it could as well be marking thousands.
func (s *sheet) number(text string) (float64, error) {
	text = strings.TrimSpace(text)
	if !numberForm.MatchString(text) {
		return 0, fmt.Errorf("%q is not a number of 0 or more; an empty price is an unknown one", text)
	}
	if m := groupedForm.FindStringSubmatch(text); m != nil && (m[1] == "," || s.Comma == ';') {
		return 0, fmt.Errorf("%q could be thousands or a fraction; write %s or %s0", text, strings.Replace(text, m[1], "", 1), text)
	}
	return strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
}

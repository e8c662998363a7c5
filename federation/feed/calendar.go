package feed

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	"hansa/adapters"
	"hansa/internal/config"
)

const day = 24 * time.Hour

// Month is the length for which storage is priced.
const Month = 730 * time.Hour

// A calendar cuts time into periods. It counts in a zone's wall-clock time, kept as UTC, as the
// names of folders do. So an hour that the clocks repeat is one period, and one that they skip is empty.
type calendar struct {
	zone  *time.Location
	start time.Time
	step  time.Duration // 0 for a month
	delay time.Duration
	seam  Seam // start is that of its period
}

var (
	schedules = map[string]time.Duration{"hourly": time.Hour, "daily": day, "weekly": 7 * day, "monthly": 0}
	daysForm  = regexp.MustCompile(`^(\d{1,4})d$`)
)

// parseLength reads a duration, which may be in days.
func parseLength(text string) (time.Duration, error) {
	if m := daysForm.FindStringSubmatch(text); m != nil {
		days, err := strconv.Atoi(m[1])
		return time.Duration(days) * day, err
	}
	return time.ParseDuration(text)
}

func newCalendar(s *Definition, now time.Time) (c calendar, err error) {
	schedule := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(s.Schedule), "@"), "every ")
	step, named := schedules[schedule]
	if !named {
		if step, err = parseLength(schedule); err != nil || step < time.Second || step%time.Second != 0 || day%step != 0 && step%day != 0 {
			return c, config.Errorf("schedule", "should be hourly, daily, weekly, monthly, some days such as 2d, or a time that divides a day such as 15m")
		}
	}
	c.step, c.delay, c.seam = step, time.Duration(s.Delay), s.Seam
	if c.zone, err = time.LoadLocation(s.Timezone); err != nil || s.Timezone == "Local" {
		return c, config.Errorf("timezone", "%q is not a zone such as UTC or Europe/Berlin", s.Timezone)
	}
	if s.Start == "" || !c.seam.Begins.IsZero() {
		c.start = c.align(cmp.Or(c.seam.Begins, wall(now.In(c.zone))))
		return c, nil
	}
	if c.start, err = parseStart(s.Start); err != nil {
		return c, err
	}
	if aligned := c.align(c.start); !aligned.Equal(c.start) {
		return c, config.Errorf("start", "no period begins then; use %s, and `delay` to run later", aligned.Format(time.DateTime))
	}
	return c, nil
}

func parseStart(text string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime} {
		if start, err := time.Parse(layout, strings.Replace(text, "T", " ", 1)); err == nil {
			return start, nil
		}
	}
	return time.Time{}, config.Errorf("start", "should look like 2027-01-31 or 2027-01-31 18:00, in the feed's `timezone`")
}

func wall(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, time.UTC)
}

func (c calendar) align(t time.Time) time.Time {
	if c.step == 0 {
		return time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC)
	}
	return t.Truncate(min(c.step, day))
}

// begins returns the wall-clock time at which a period does.
func (c calendar) begins(period int) time.Time {
	switch period -= c.seam.Period; {
	case period == 0:
		return cmp.Or(c.seam.Begins, c.start)
	case c.step == 0:
		return c.start.AddDate(0, period, 0)
	}
	return time.Unix(c.start.Unix()+int64(period)*int64(c.step.Seconds()), 0).UTC()
}

// due returns when a period's slot runs.
func (c calendar) due(period int) time.Time {
	end := c.begins(period + 1)
	at := time.Date(end.Year(), end.Month(), end.Day(), end.Hour(), end.Minute(), end.Second(), 0, c.zone)
	// For a time that the clocks skip, Date may answer with one from before the jump.
	return at.Add(max(end.Sub(wall(at)), 0) + c.delay)
}

// dueBy counts the slots that are due at a time, up to a limit.
func (c calendar) dueBy(now time.Time, limit int) int {
	return sort.Search(limit, func(period int) bool { return c.due(period).After(now) })
}

func (c calendar) length() time.Duration { return cmp.Or(c.step, Month) }

// cycle guesses after how many slots the load repeats: a day's, or a week's.
func (c calendar) cycle() int {
	switch {
	case c.step == day:
		return 7
	case c.step >= 15*time.Minute && c.step < day:
		return int(day / c.step)
	}
	return 1
}

// fields are a date pattern's, from the largest on. The first two have no fixed length.
var (
	fields  = "YmdHMS"
	layouts = []string{"2006", "01", "02", "15", "04", "05"}
	lengths = []time.Duration{0, 0, day, time.Hour, time.Minute, time.Second}
)

// maxAlternatives is how many folders of one input a period may have.
const maxAlternatives = 1500

// A pattern is a URL that may hold a date's fields.
type pattern struct {
	folder string // above the first field or wildcard
	rest   string
	depth  int // how many fields it has
}

func parsePattern(url string) (p pattern, _ error) {
	url = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d").Replace(url)
	u, err := adapters.ParseURL(url)
	if err != nil {
		return p, err
	} else if strings.Contains(u.Bucket, "%") {
		return p, errors.New("a date can be only in the path, after the bucket")
	}
	var has []byte
	for i := 0; i < len(u.Key); i++ {
		if u.Key[i] != '%' {
			continue
		}
		if i++; i == len(u.Key) || !strings.Contains(fields+"%", u.Key[i:i+1]) {
			return p, fmt.Errorf("%s: after %% comes one of Y, m, d, F, H, M and S, or a second %%", url)
		}
		if u.Key[i] != '%' && !slices.Contains(has, u.Key[i]) {
			has = append(has, u.Key[i])
		}
	}
	for i := range has {
		if !slices.Contains(has, fields[i]) {
			return p, fmt.Errorf("%s needs %%%c too, or its names would come round again", url, fields[i])
		}
	}
	cut := len(u.Key)
	if i := strings.IndexAny(u.Key, `%*?[{\`); i >= 0 {
		cut = strings.LastIndexByte(u.Key[:i], '/') + 1
	}
	u.Key, p.rest = u.Key[:cut], u.Key[cut:]
	p.folder, p.depth = u.String(), len(has)
	return p, nil
}

// at returns the rest of the pattern at a time.
func (p pattern) at(t time.Time) string {
	pairs := []string{"%%", "%"}
	for i, layout := range layouts {
		pairs = append(pairs, "%"+fields[i:i+1], t.Format(layout))
	}
	return strings.NewReplacer(pairs...).Replace(p.rest)
}

// grain returns the steps in which the pattern may change.
func (p pattern) grain() time.Duration { return cmp.Or(lengths[max(p.depth-1, 0)], day) }

// during returns a wildcard pattern for all that p names from one time until another.
func (p pattern) during(from, until time.Time) string {
	var all []string
	for t := from.Truncate(p.grain()); t.Before(until); t = t.Add(p.grain()) {
		all = append(all, p.at(t))
	}
	if all = slices.Compact(all); len(all) == 1 {
		return all[0]
	}
	// The folders that they share stay outside the braces, so that only those are listed.
	shared := 0
	for i, c := range []byte(all[0]) {
		if c == '{' || slices.ContainsFunc(all, func(other string) bool { return other[i] != c }) {
			break
		} else if c == '/' {
			shared = i + 1
		}
	}
	prefix := all[0][:shared]
	for i := range all {
		all[i] = escapeCommas(strings.TrimSuffix(all[i][shared:], "/"))
	}
	return prefix + "{" + strings.Join(all, ",") + "}"
}

// escapeCommas keeps those that are not within braces from splitting an alternative.
func escapeCommas(text string) string {
	var out strings.Builder
	depth, escaped := 0, false
	for _, c := range []byte(text) {
		switch {
		case escaped:
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == ',' && depth <= 0:
			out.WriteByte('\\')
		}
		escaped = c == '\\' && !escaped
		out.WriteByte(c)
	}
	return out.String()
}

// feedsOn reports whether an input would find an output's parts.
func feedsOn(input, output pattern, at time.Time) bool {
	part := strings.TrimSuffix(output.folder+output.at(at), "/") + "/part-00000"
	if input.rest == "" {
		return strings.HasPrefix(part, strings.TrimSuffix(input.folder, "/")+"/")
	}
	name, below := strings.CutPrefix(part, input.folder)
	wildcards, err := adapters.CompilePattern(input.at(at))
	return below && err == nil && wildcards.Matches(name)
}

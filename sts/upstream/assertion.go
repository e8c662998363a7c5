package upstream

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/beevik/etree"

	"hansa/sts/claims"
	"hansa/sts/saml"
	"hansa/sts/xmldoc"
)

// read checks an assertion of SAML 2.0 or 1.1, whose signature holds, and fills in the statement.
func (c *reading) read(a *etree.Element) (id string, expires time.Time, err error) {
	space := a.NamespaceURI()
	id, issuer := cmp.Or(xmldoc.Attr(a, "ID"), xmldoc.Attr(a, "AssertionID")), cmp.Or(xmldoc.Value(a, space, "Issuer"), xmldoc.Attr(a, "Issuer"))
	switch {
	case a.Tag != "Assertion" || id == "" || space != xmldoc.SAML2 && (space != xmldoc.SAML1 || c.requestID != ""):
		return "", expires, c.refuse("has no SAML assertion")
	case issuer != c.said.Issuer:
		return "", expires, c.refuse("has a token from %.200q, and not from %s", issuer, c.said.Issuer)
	case a.FindElement(".//EncryptedAttribute") != nil || a.FindElement(".//EncryptedID") != nil:
		return "", expires, c.refuse("has an encrypted name or attribute; have it encrypt the whole assertion")
	}
	if expires, err = c.checkConditions(xmldoc.Child(a, space, "Conditions")); err != nil {
		return "", expires, err
	}
	if space == xmldoc.SAML2 {
		expires, err = c.readSAML2(a, expires)
	} else {
		err = c.readSAML1(a)
	}
	if err == nil && expires.IsZero() {
		err = c.refuse("has a token that never expires")
	}
	for _, attribute := range a.FindElements("./AttributeStatement/Attribute") {
		name := xmldoc.Attr(attribute, "Name")
		if space == xmldoc.SAML1 {
			if name = xmldoc.Attr(attribute, "AttributeName"); !strings.Contains(name, ":") {
				name = strings.TrimSuffix(xmldoc.Attr(attribute, "AttributeNamespace"), "/") + "/" + name
			}
		}
		for _, value := range attribute.SelectElements("AttributeValue") {
			c.said.addXML(strings.TrimSpace(name), cmp.Or(value.SelectElement("NameID"), value)) // as in eduPersonTargetedID
		}
	}
	c.said.Methods = append(c.said.Methods, c.said.Values[claims.AuthMethods]...)
	return id, expires, err
}

// addXML adds an element's text, which may be nil, with a name identifier's qualifiers.
func (said *statement) addXML(name string, e *etree.Element) {
	text := strings.TrimSpace(xmldoc.Text(e))
	if text == "" {
		return
	}
	said.Values[name] = append(said.Values[name], text)
	properties := map[string]string{claims.Format: xmldoc.Attr(e, "Format"), claims.NameQualifier: xmldoc.Attr(e, "NameQualifier"), claims.SPNameQualifier: xmldoc.Attr(e, "SPNameQualifier")}
	if maps.DeleteFunc(properties, func(_, value string) bool { return value == "" }); len(properties) > 0 && len(said.Values[name]) == 1 {
		if said.Properties == nil {
			said.Properties = map[string]map[string]string{}
		}
		said.Properties[name] = properties
	}
}

// checkTimes returns when an element's validity ends, if it says.
func (c *reading) checkTimes(e *etree.Element) (expires time.Time, err error) {
	var bounds [2]time.Time
	for i, name := range []string{"NotBefore", "NotOnOrAfter"} {
		if text := xmldoc.Attr(e, name); text != "" {
			if bounds[i], err = xmldoc.ParseTime(text); err != nil {
				return expires, c.refuse("has a %s that cannot be read: %s", name, err)
			}
		}
	}
	return bounds[1], c.p.within(bounds[0], bounds[1], c.Now())
}

func (c *reading) checkConditions(conditions *etree.Element) (time.Time, error) {
	addressed := false
	for _, condition := range cmp.Or(conditions, new(etree.Element)).ChildElements() {
		switch condition.Tag {
		case "AudienceRestriction", "AudienceRestrictionCondition":
			if addressed = slices.ContainsFunc(condition.SelectElements("Audience"), func(audience *etree.Element) bool {
				return strings.TrimSuffix(strings.TrimSpace(xmldoc.Text(audience)), "/") == strings.TrimSuffix(c.Pipeline.Entity, "/")
			}); !addressed {
				return time.Time{}, c.refuse("has a token that is not for %s", c.Pipeline.Entity)
			}
		case "OneTimeUse", "DoNotCacheCondition":
		default:
			if condition.Tag != "ProxyRestriction" || xmldoc.Attr(condition, "Count") == "0" || len(condition.ChildElements()) > 0 {
				return time.Time{}, c.refuse("has the condition %.40s, which this server cannot meet", condition.Tag)
			}
		}
	}
	if !addressed {
		return time.Time{}, c.refuse("has a token that names no audience")
	}
	return c.checkTimes(conditions)
}

func (c *reading) readSAML2(a *etree.Element, expires time.Time) (time.Time, error) {
	subject := cmp.Or(xmldoc.Child(a, xmldoc.SAML2, "Subject"), new(etree.Element))
	c.said.addXML(claims.NameID, xmldoc.Child(subject, xmldoc.SAML2, "NameID"))
	if statement := a.SelectElement("AuthnStatement"); statement != nil {
		c.said.SignedIn = parseTime(xmldoc.Attr(statement, "AuthnInstant"))
		c.session.ID, c.session.Ends = xmldoc.Attr(statement, "SessionIndex"), parseTime(xmldoc.Attr(statement, "SessionNotOnOrAfter"))
		c.said.Methods = []string{xmldoc.Value(statement.SelectElement("AuthnContext"), xmldoc.SAML2, "AuthnContextClassRef")}
	} else if c.requestID != "" {
		return expires, c.refuse("does not say that anyone signed in")
	}
	err := c.refuse("has no bearer token for this request and server")
	for _, confirmation := range subject.SelectElements("SubjectConfirmation") {
		data := confirmation.SelectElement("SubjectConfirmationData")
		recipient, answers := xmldoc.Attr(data, "Recipient"), xmldoc.Attr(data, "InResponseTo")
		if xmldoc.Attr(confirmation, "Method") != "urn:oasis:names:tc:SAML:2.0:cm:bearer" || recipient != "" && !saml.IsAddress(recipient, c.URL+saml.Path) ||
			c.requestID != "" && answers != c.requestID && (answers != "" || !c.answers) {
			continue
		}
		var until time.Time
		if until, err = c.checkTimes(data); err == nil {
			return cmp.Or(expires, until), nil
		}
	}
	return expires, err
}

func (c *reading) readSAML1(a *etree.Element) error {
	var name *etree.Element
	subjects := a.FindElements("./*/Subject")
	for _, subject := range subjects {
		own := subject.SelectElement("NameIdentifier")
		if name = cmp.Or(name, own); own != nil && xmldoc.Text(own) != xmldoc.Text(name) {
			return c.refuse("has a token about two people")
		}
		for _, method := range subject.FindElements("./SubjectConfirmation/ConfirmationMethod") {
			if strings.TrimSpace(xmldoc.Text(method)) != "urn:oasis:names:tc:SAML:1.0:cm:bearer" {
				return c.refuse("has no bearer token")
			}
		}
	}
	c.said.addXML(claims.NameID, name)
	statement := a.SelectElement("AuthenticationStatement")
	c.said.SignedIn, c.said.Methods = parseTime(xmldoc.Attr(statement, "AuthenticationInstant")), []string{xmldoc.Attr(statement, "AuthenticationMethod")}
	return nil
}

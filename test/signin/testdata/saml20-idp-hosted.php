<?php
// As a university's would be: a transient name, eduPersonTargetedID, attributes by OID, and encryption.
$metadata['urn:uni'] = [
    'host' => '__DEFAULT__', 'privatekey' => 'idp.key', 'certificate' => 'idp.pem', 'auth' => 'people',
    'assertion.encryption' => true, 'validate.authnrequest' => true, 'redirect.sign' => true, 'userid.attribute' => 'uid',
    'attributes.NameFormat' => 'urn:oasis:names:tc:SAML:2.0:attrname-format:uri',
    'attributeencodings' => ['urn:oid:1.3.6.1.4.1.5923.1.1.1.10' => 'raw'],
    'authproc' => [
        10 => ['class' => 'core:TargetedID', 'identifyingAttribute' => 'uid', 'attributename' => 'uid', 'nameId' => true],
        20 => ['class' => 'core:AttributeMap', 'name2oid'],
    ],
];

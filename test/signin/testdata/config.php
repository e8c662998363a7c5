<?php
// SimpleSAMLphp as a SAML 2.0 and WS-Federation provider. It reads Hansa's metadata as Hansa serves it.
$config = [
    'baseurlpath' => 'http://@AT@/',
    'certdir' => '@DIR@/',
    'tempdir' => '@DIR@/',
    'metadatadir' => '@DIR@/',
    'attributenamemapdir' => '/etc/simplesamlphp/attributemap/',
    'logging.handler' => 'errorlog',
    'secretsalt' => 'a salt for the lab',
    'trusted.url.domains' => null,
    'timezone' => 'UTC',
    'enable.saml20-idp' => true,
    'enable.adfs-idp' => true,
    'module.enable' => ['exampleauth' => true, 'adfs' => true, 'core' => true, 'saml' => true],
    'session.phpsession.savepath' => '@DIR@/',
    'metadata.sources' => array_merge([['type' => 'flatfile']], is_file('@DIR@/hansa.xml') ? [['type' => 'xml', 'file' => '@DIR@/hansa.xml']] : []),
];

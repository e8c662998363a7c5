<?php
$metadata['@ENTITY@'] = ['prp' => '@HANSA@/adfs/ls/', 'simplesaml.nameidattribute' => 'uid'];

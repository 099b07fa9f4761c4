BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE clients (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
CREATE TABLE graphs (
	job TEXT NOT NULL, 
	process TEXT NOT NULL, 
	PRIMARY KEY (job), 
	FOREIGN KEY(job) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "graphs" VALUES('b-807d558707434283a9b765cdc093f2df','{"process_graph":{"peaks1":{"process_id":"peaks","arguments":{}},"save_result2":{"process_id":"save_result","arguments":{"data":{"from_node":"peaks1"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-2f9e346497844f29b3627611f76880ac','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null,"bands":["none"]}},"save_result2":{"process_id":"save_result","arguments":{"data":{"from_node":"load_collection1"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-a1e87c5a68904075b8ca444c93a8364a','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}}},"save_result3":{"process_id":"save_result","arguments":{"data":{"from_node":"reduce_dimension2"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-6af19e39b3c5442799d58b2d10a2647e','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}}},"save_result3":{"process_id":"save_result","arguments":{"data":{"from_node":"reduce_dimension2"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-6526840fe2ae4cc3bf8f8477676f747f','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}}},"save_result3":{"process_id":"save_result","arguments":{"data":{"from_node":"reduce_dimension2"},"format":"GTiff","options":{}},"result":true}}}');
CREATE TABLE homes (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	title TEXT, 
	description TEXT, 
	"plan" TEXT, 
	budget DOUBLE, 
	options TEXT NOT NULL, 
	log_level TEXT NOT NULL, 
	status TEXT NOT NULL, 
	progress DOUBLE NOT NULL, 
	error TEXT, 
	attempt INTEGER NOT NULL, 
	interruptions INTEGER NOT NULL, 
	desertions INTEGER NOT NULL, 
	worker TEXT, 
	lease DOUBLE, 
	stopping BOOLEAN NOT NULL, 
	created DOUBLE NOT NULL, 
	updated DOUBLE NOT NULL, 
	queued DOUBLE, 
	started DOUBLE, 
	usage TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(owner) REFERENCES users (name)
);
INSERT INTO "jobs" VALUES('b-807d558707434283a9b765cdc093f2df','ada','batch','Pics d''\xe9t\xe9',NULL,NULL,NULL,'{}','info','finished',100.0,NULL,1,0,0,NULL,NULL,0,1.79905487118887138367e+09,1.79905487190043449402e+09,1.79905487123691511154e+09,1.79905487178787899017e+09,'{"duration":{"value":0.078867,"unit":"seconds"},"cpu":{"value":0.05534,"unit":"cpu-seconds"},"memory":{"value":256172032,"unit":"b"},"disk":{"value":1841995,"unit":"b"},"network":{"value":0,"unit":"b"},"storage":{"value":800,"unit":"b"}}');
INSERT INTO "jobs" VALUES('b-2f9e346497844f29b3627611f76880ac','ada','batch',NULL,NULL,NULL,NULL,'{}','info','error',0.0,'{"message":"Node ''load_collection1'': The value for ''bands'' is invalid: there is no band ''none''. The bands are ''B08''.","code":"ProcessParameterInvalid","path":[{"node_id":"load_collection1","process_id":"load_collection"}]}',1,0,0,NULL,NULL,0,1799054871.19703,1.79905487192483854294e+09,1.79905487191343355179e+09,1.79905487191664791107e+09,'{"duration":{"value":0.001879,"unit":"seconds"},"cpu":{"value":0.001719,"unit":"cpu-seconds"},"memory":{"value":258326528,"unit":"b"},"disk":{"value":4203,"unit":"b"},"network":{"value":0,"unit":"b"},"storage":{"value":0,"unit":"b"}}');
INSERT INTO "jobs" VALUES('b-a1e87c5a68904075b8ca444c93a8364a','ada','batch',NULL,NULL,NULL,NULL,'{"grid":"EPSG:32631;10;100","period":"P1M"}','info','finished',100.0,NULL,1,0,0,NULL,NULL,0,1.79905487122908425331e+09,1.79905487207883048058e+09,1.79905487193450403214e+09,1.79905487193622493744e+09,'{"duration":{"value":0.046725,"unit":"seconds"}}');
INSERT INTO "jobs" VALUES('b-6af19e39b3c5442799d58b2d10a2647e','ada','batch',NULL,NULL,NULL,NULL,'{}','info','created',0.0,NULL,0,0,0,NULL,NULL,0,1.79905487210274028778e+09,1.79905487210274100304e+09,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('b-6526840fe2ae4cc3bf8f8477676f747f','ada','batch',NULL,NULL,NULL,NULL,'{}','info','queued',0.0,NULL,1,0,0,NULL,NULL,0,1.79905487211786818504e+09,1.79905487406214690208e+09,1.79905487406214761734e+09,NULL,NULL);
CREATE TABLE leftovers (
	id INTEGER NOT NULL, 
	job TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "leftovers" VALUES(1,'b-6526840fe2ae4cc3bf8f8477676f747f');
CREATE TABLE lineage (
	job TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	sha256 TEXT, 
	is_output BOOLEAN NOT NULL, 
	FOREIGN KEY(job) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "lineage" VALUES('b-807d558707434283a9b765cdc093f2df',1,'/srv/lineo/data/scenes/20240210_B08.tif','429087eaa12224d1e4022b05a587473d41ab9fc8e0b71ecd525f487f3d24cc3f',0);
INSERT INTO "lineage" VALUES('b-807d558707434283a9b765cdc093f2df',1,'/srv/lineo/data/scenes/20240107_B08.tif','2257cf1b41f8e93b259ae927aaf69e4fc060372dc6ad573eca228fa59aacdb74',0);
INSERT INTO "lineage" VALUES('b-807d558707434283a9b765cdc093f2df',1,'openEO.tif','6f07adcfc07f9177f2a2390c8b78fcd3aa0cfe327c15e8e6dd2c5620b0c12673',1);
INSERT INTO "lineage" VALUES('b-a1e87c5a68904075b8ca444c93a8364a',1,'/srv/lineo/data/scenes/20240210_B08.tif','429087eaa12224d1e4022b05a587473d41ab9fc8e0b71ecd525f487f3d24cc3f',0);
INSERT INTO "lineage" VALUES('b-a1e87c5a68904075b8ca444c93a8364a',1,'/srv/lineo/data/scenes/20240107_B08.tif','2257cf1b41f8e93b259ae927aaf69e4fc060372dc6ad573eca228fa59aacdb74',0);
INSERT INTO "lineage" VALUES('b-a1e87c5a68904075b8ca444c93a8364a',1,'openEO_x500y5599_2024-01--P1M_B08.tif','045e425641bd087c69e323ed756cb726c94789023ec6eb8e1b212e36675a49d1',1);
INSERT INTO "lineage" VALUES('b-a1e87c5a68904075b8ca444c93a8364a',1,'openEO_x500y5599_2024-02--P1M_B08.tif','9ca02cac5bba598a0c1214142382c509ec2b96b54bfa5d1b35c409d731ac22a3',1);
CREATE TABLE logs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	job TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	level TEXT NOT NULL, 
	message TEXT NOT NULL, 
	details TEXT NOT NULL, 
	FOREIGN KEY(job) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "logs" VALUES(1,'b-807d558707434283a9b765cdc093f2df',1.79905487180549883842e+09,'info','The job has started.','{}');
INSERT INTO "logs" VALUES(2,'b-807d558707434283a9b765cdc093f2df',1.7990548718816678524e+09,'info','Node ''peaks1/load_collection1'' read ''B08'' on 2 dates from 2 files.','{}');
INSERT INTO "logs" VALUES(3,'b-807d558707434283a9b765cdc093f2df',1.79905487190055251122e+09,'info','Finished in 0.08 s. Results: ''openEO.tif''. STAC items: ''openEO.stac-item.json''.','{}');
INSERT INTO "logs" VALUES(4,'b-807d558707434283a9b765cdc093f2df',1799054871.90062,'info','Provenance: ''provenance.json'', ''provenance.svg'', ''provenance.png'', ''provenance.provn'', ''provenance.ttl'', ''provenance.xml'', ''provenance.zip''.','{}');
INSERT INTO "logs" VALUES(5,'b-2f9e346497844f29b3627611f76880ac',1.7990548719186630249e+09,'info','The job has started.','{}');
INSERT INTO "logs" VALUES(6,'b-2f9e346497844f29b3627611f76880ac',1.79905487192499399185e+09,'error','Node ''load_collection1'': The value for ''bands'' is invalid: there is no band ''none''. The bands are ''B08''.','{"code":"ProcessParameterInvalid","path":[{"node_id":"load_collection1","process_id":"load_collection"}]}');
INSERT INTO "logs" VALUES(7,'b-2f9e346497844f29b3627611f76880ac',1.79905487192504644394e+09,'info','Provenance: ''provenance.json'', ''provenance.svg'', ''provenance.png'', ''provenance.provn'', ''provenance.ttl'', ''provenance.xml'', ''provenance.zip''.','{}');
INSERT INTO "logs" VALUES(8,'b-a1e87c5a68904075b8ca444c93a8364a',1.79905487194424557686e+09,'info','The job has started.','{}');
INSERT INTO "logs" VALUES(9,'b-a1e87c5a68904075b8ca444c93a8364a',1.79905487202503108978e+09,'info','Planned 2 tasks.','{}');
INSERT INTO "logs" VALUES(10,'b-a1e87c5a68904075b8ca444c93a8364a',1.79905487207897019386e+09,'info','Finished in 0.05 s. Results: ''openEO_x500y5599_2024-01--P1M_B08.tif'', ''openEO_x500y5599_2024-02--P1M_B08.tif''.','{}');
INSERT INTO "logs" VALUES(11,'b-a1e87c5a68904075b8ca444c93a8364a',1.79905487207903385162e+09,'info','Provenance: ''provenance.json'', ''provenance.svg'', ''provenance.png'', ''provenance.provn'', ''provenance.ttl'', ''provenance.xml'', ''provenance.zip''.','{}');
CREATE TABLE processes (
	owner TEXT NOT NULL, 
	id TEXT NOT NULL, 
	process TEXT NOT NULL, 
	PRIMARY KEY (owner, id), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
INSERT INTO "processes" VALUES('ada','peaks','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}},"result":true}},"parameters":[],"id":"peaks"}');
CREATE TABLE service_logs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	service TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	level TEXT NOT NULL, 
	message TEXT NOT NULL, 
	code TEXT, 
	FOREIGN KEY(service) REFERENCES services (id) ON DELETE CASCADE
);
INSERT INTO "service_logs" VALUES(1,'w-1d03af9ab68241c59aff0dbae22e1a47',1.79905487219506788254e+09,'info','The map shows bands: ''B08''.',NULL);
CREATE TABLE services (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	title TEXT, 
	description TEXT, 
	process TEXT NOT NULL, 
	configuration TEXT NOT NULL, 
	attributes TEXT NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	log_level TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
INSERT INTO "services" VALUES('w-1d03af9ab68241c59aff0dbae22e1a47','ada','a-test-key','a69163a8432246bcb70657e879a8d8c8',NULL,NULL,'{"process_graph":{"peaks1":{"process_id":"peaks","arguments":{},"result":true}}}','{"colormap":["black","white"],"tile_size":256,"overviews":"auto","range":[0,255]}','{"bounds":[2.9999999999999916,50.55166258548081,3.0005646267190027,50.55193238270382],"range":[0,255],"labels":{"bands":["B08"]},"overviews":true}',1,'info',1.7990548721280465126e+09);
CREATE TABLE tallies (
	lane TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	code TEXT NOT NULL, 
	bound DOUBLE NOT NULL, 
	attempts BIGINT NOT NULL, 
	waited DOUBLE NOT NULL, 
	ran DOUBLE NOT NULL, 
	PRIMARY KEY (lane, outcome, code, bound)
);
INSERT INTO "tallies" VALUES('batch','finished','',0.3,2,5.52684783935546875e-01,2.55161046981811523437e-01);
INSERT INTO "tallies" VALUES('batch','error','ProcessParameterInvalid',0.1,1,3.214359283447265625e-03,8.190631866455078125e-03);
INSERT INTO "tallies" VALUES('tiles','finished','',0.1,1,1.3951778411865234375e-02,4.12580966949462890625e-02);
CREATE TABLE tokens (
	sha256 TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	client TEXT, 
	refresh TEXT, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (sha256), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE, 
	FOREIGN KEY(client) REFERENCES clients (id) ON DELETE CASCADE, 
	FOREIGN KEY(refresh) REFERENCES vouchers (sha256) ON DELETE CASCADE
);
INSERT INTO "tokens" VALUES('c0bc9e2e2340c8daae5a35ec97c2e9b072f5c8ef518f7724d87eebf68a1abba3','ada',NULL,NULL,1.8016468710977435112e+09);
INSERT INTO "tokens" VALUES('0d42e7eeaefa04eeb44d6983493a1060016e8a0b830f3342c1a66a56df77d5a4','ada',NULL,NULL,1.80164687405190443993e+09);
CREATE TABLE users (
	name TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	allow_udf BOOLEAN NOT NULL, 
	disabled BOOLEAN NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "users" VALUES('ada','scrypt:32768:8:1$71qP70mBxQgRW3p2$39d47d95d0093c18e0403a6df92331d977e861c92576d3247ead3d3946cbf4d6fc4d9cb0ba5697f4aea4cf24cfb3d8e86df519174d4be1378596f23d3b79a888',0,0);
INSERT INTO "users" VALUES('admin','scrypt:32768:8:1$rjNowBtSuUBL8EUS$74c6ac52240a408d4a92c821f2ec173f94403a5471bd8bfd935ce96a392804de2e3dbda0f0cfb361359ecf9d6c45ba1a4f049041edd939908ff3c8329bb20e94',0,0);
CREATE TABLE vouchers (
	sha256 TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	client TEXT NOT NULL, 
	owner TEXT, 
	user_code TEXT, 
	scope TEXT NOT NULL, 
	code_challenge TEXT, 
	redirect_uri TEXT, 
	nonce TEXT, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (sha256), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
CREATE INDEX ix_vouchers_user_code ON vouchers (user_code);
CREATE INDEX ix_vouchers_expires ON vouchers (expires);
CREATE INDEX ix_tokens_refresh ON tokens (refresh);
CREATE INDEX jobs_in_line ON jobs (status, lane, queued);
CREATE INDEX jobs_by_owner ON jobs (owner, lane, created, id);
CREATE INDEX ix_logs_job ON logs (job);
CREATE INDEX ix_services_owner ON services (owner);
CREATE INDEX ix_service_logs_service ON service_logs (service);
CREATE INDEX ix_lineage_sha256 ON lineage (sha256);
CREATE INDEX ix_lineage_job ON lineage (job);
CREATE INDEX lineage_by_path ON lineage (path);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('logs',11);
INSERT INTO "sqlite_sequence" VALUES('service_logs',1);
COMMIT;
